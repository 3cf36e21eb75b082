"""Pods that run a Python program in kube-unstuck's image, at the `restricted` level."""

_RESTRICTED = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}


def python_pod(pytestconfig, program, *arguments, **more):
    """Its spec. `more` is for its container."""
    container = {
        "name": "python",
        "image": pytestconfig.getoption("image"),
        "command": ["python", "-c", program, *arguments],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        **more,
    }
    return {"containers": [container], "securityContext": _RESTRICTED}
