FROM python:3.11-slim AS build
WORKDIR /src
COPY requirements.lock ./
RUN python -m venv /opt/unstuck
RUN /opt/unstuck/bin/pip install --no-cache-dir --require-hashes -r requirements.lock
COPY . .
RUN /opt/unstuck/bin/pip install --no-cache-dir --no-deps .
RUN /opt/unstuck/bin/pip uninstall --yes pip setuptools
# The Kubernetes client's generated classes are over half of all that is installed, and we use none of them.
# Everything else keeps its .pyc files, since a pod with a read-only root would compile them at every start.
RUN find /opt/unstuck/lib -type f -regex '.*/kubernetes/\(aio/\)?client/\(api\|models\)/.*' ! -name '__init__.*' -delete
RUN /opt/unstuck/bin/python -B tools/image/check_imports.py

FROM python:3.11-slim
# For the mover, which copies a volume's files.
RUN apt-get update && apt-get install --yes --no-install-recommends rsync && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/unstuck /opt/unstuck
ENV PATH=/opt/unstuck/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that the kubelet can tell that it is not root. Any other UID works too.
USER 65532
ENTRYPOINT ["unstuck"]
