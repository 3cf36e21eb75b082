"""What an update asks of a Service's addresses and node ports.

The webhook sees an update before the API server puts back what it has allocated, and before it drops what the new type
does not have. A create gets neither, so both are done here.
"""

from unstuck.changes.deciding import by_table
from unstuck.changes.deciding.decision import Change, Difference
from unstuck.frozen.update import CHOSEN
from unstuck.kube.managed_fields import manifest_names
from unstuck.kube.objects import Json, dig, maps_at, text_at
from unstuck.kube.resources import SERVICE
from unstuck.text import excerpt, some_of

HEADLESS = "None"
_EXPOSED = ("NodePort", "LoadBalancer")
_OF_A_LOAD_BALANCER = ("allocateLoadBalancerNodePorts", "loadBalancerClass", "healthCheckNodePort")


def _with(service: Json, **spec: object) -> Json:
    return service | {"spec": {key: value for key, value in (service["spec"] | spec).items() if value is not None}}


def address_of(service: Json) -> str:
    return text_at(service, "spec", "clusterIP")


def _filled(old: Json, new: Json) -> Json:
    """As the API server does it, except that a headless Service which no longer says so asks for an address."""
    before, after = old["spec"], new["spec"]
    if "ExternalName" in (before.get("type"), after.get("type")):
        return new
    listed = after.get("clusterIPs") if after.get("clusterIPs") != before.get("clusterIPs") else None
    asked = address_of(new) or (listed[0] if listed else "")
    is_exposed_now = after.get("type") in _EXPOSED and before.get("type") not in _EXPOSED
    is_left_over = asked == HEADLESS and is_exposed_now and not manifest_names(new, "clusterIP")
    if address_of(old) == HEADLESS and (not asked or is_left_over):
        return _with(new, clusterIP=None, clusterIPs=None)
    if asked in ("", address_of(old)):
        return _with(new, clusterIP=before.get("clusterIP"), clusterIPs=listed or before.get("clusterIPs"))
    return _with(new, clusterIP=asked, clusterIPs=listed or [asked])


def between(old: Json, new: Json) -> list[Difference]:
    new = _filled(old, new)
    gets_one = address_of(old) == HEADLESS and not address_of(new) and dig(new, "spec", "type") != "ExternalName"
    unsaid = [Difference(Change.CLUSTER_IP, "clusterIP", HEADLESS, CHOSEN, whole_path="spec.clusterIP")]
    return by_table.refused_anywhere(SERVICE, old, new) or unsaid * gets_one


def as_created(old: Json, new: Json) -> Json:
    """The update as a Service that could be created. It keeps all of the old one's that the change does not touch."""
    changes, new = {one.change for one in between(old, new)}, _filled(old, new)
    before, after = old["spec"], new["spec"]
    inherited = {key for key in after if after[key] == before.get(key)}
    dropped = set(_OF_A_LOAD_BALANCER if after.get("type") != "LoadBalancer" else ())
    if after.get("type") not in _EXPOSED and not after.get("externalIPs"):
        dropped.add("externalTrafficPolicy")
    if Change.IP_FAMILIES in changes:
        dropped |= {"clusterIP", "clusterIPs"}
    elif Change.CLUSTER_IP in changes and _family(address_of(new)) not in ("", *after.get("ipFamilies", ())[:1]):
        dropped.add("ipFamilies")
    is_local = after.get("type") == "LoadBalancer" and after.get("externalTrafficPolicy") == "Local"
    health = after.get("healthCheckNodePort") or before.get("healthCheckNodePort") if is_local else None
    kept = _with(new, ports=_ports(old, new) or None, healthCheckNodePort=health)
    return _with(kept, **dict.fromkeys(dropped & inherited))


def _family(address: str) -> str:
    return "IPv6" if ":" in address else "IPv4" if "." in address else ""


def _ports(old: Json, new: Json) -> list[Json]:
    had = {port.get("name"): port.get("nodePort") for port in maps_at(old, "spec", "ports")}
    ports, is_exposed = maps_at(new, "spec", "ports"), dig(new, "spec", "type") in _EXPOSED
    taken = {port.get("nodePort") for port in ports}

    def node_port(port: Json) -> object:
        own, earlier = port.get("nodePort"), had.get(port.get("name"))
        if not is_exposed:
            return None if own in had.values() else own
        return own or (None if earlier in taken else earlier)

    return [{key: value for key, value in (port | {"nodePort": node_port(port)}).items() if value} for port in ports]


def without_what_it_has(old: Json, new: Json) -> Json:
    """For a dry run, which would find the old Service's ports and addresses taken."""
    own = {port.get("nodePort") for port in maps_at(old, "spec", "ports")} | {dig(old, "spec", "healthCheckNodePort")}
    ports = [
        port | {"nodePort": None} if port.get("nodePort") in own else port for port in maps_at(new, "spec", "ports")
    ]
    health = dig(new, "spec", "healthCheckNodePort")
    new = _with(new, ports=ports, healthCheckNodePort=None if health in own else health)
    return _with(new, clusterIP=None, clusterIPs=None) if address_of(new) == address_of(old) != HEADLESS else new


def cost(old: Json, wanted: Json) -> str:
    """Which addresses change."""
    had, gets = (excerpt(address_of(one)) for one in (old, wanted))
    its = "its address" + ("" if had == CHOSEN else f" {had}")
    if had == gets:
        said = ["it stays headless" if had == HEADLESS else f"it keeps {its}"]
    elif had == HEADLESS:
        said = [f"its name resolves to {gets or 'a new address'} in place of its pods' addresses"]
    elif gets == HEADLESS:
        said = [f"it loses {its}, and its name resolves to its pods' addresses"]
    else:
        said = [f"{its} changes to {gets or 'a new one'}"]
    if dig(old, "spec", "type") == "LoadBalancer":
        ingress = maps_at(old, "status", "loadBalancer", "ingress")
        where = some_of([excerpt(text_at(one, "ip") or text_at(one, "hostname")) for one in ingress])
        follows = ", and the next one may get another address" if dig(wanted, "spec", "type") == "LoadBalancer" else ""
        said.append(f"its load balancer{f' at {where}' if where else ''} is deleted{follows}")
    return "; ".join(said)
