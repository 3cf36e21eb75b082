FROM python:3.11-slim AS build
WORKDIR /src
COPY requirements.lock ./
RUN python -m venv /opt/unstuck
RUN /opt/unstuck/bin/pip install --no-cache-dir --require-hashes -r requirements.lock
COPY . .
RUN /opt/unstuck/bin/pip install --no-cache-dir --no-deps .
RUN /opt/unstuck/bin/pip uninstall --yes pip setuptools

FROM python:3.11-slim
COPY --from=build /opt/unstuck /opt/unstuck
ENV PATH=/opt/unstuck/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that the kubelet can tell that it is not root. Any other UID works too.
USER 65532
ENTRYPOINT ["unstuck"]
