import pytest

pytest.register_assert_rewrite("tests.audit.checks.expectations")
