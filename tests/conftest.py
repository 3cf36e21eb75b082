import os

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# The tests start Python some hundreds of times. Without __pycache__, each start would compile the project again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
