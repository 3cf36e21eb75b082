# The baseline: refuse a shrink with the same answer that the webhook gives.
package system

meta := input.request.object.metadata

shrunk contains cause if {
	some old in input.request.oldObject.spec.volumeClaimTemplates
	some new in input.request.object.spec.volumeClaimTemplates
	old.metadata.name == new.metadata.name
	was := old.spec.resources.requests.storage
	wanted := new.spec.resources.requests.storage
	units.parse_bytes(wanted) < units.parse_bytes(was)
	not contains(object.get(meta, ["annotations", "kube-unstuck.io/accept"], ""), "new-claims-only")
	cause := {
		"field": sprintf("spec.volumeClaimTemplates[%s].spec.resources.requests.storage", [new.metadata.name]),
		"message": sprintf(
			"claim %q cannot shrink from %s to %s. Run: kubectl -n %s annotate statefulset %s kube-unstuck.io/accept=new-claims-only",
			[new.metadata.name, was, wanted, meta.namespace, meta.name],
		),
	}
}

response := {"uid": input.request.uid, "allowed": true} if count(shrunk) == 0

else := {
	"uid": input.request.uid,
	"allowed": false,
	"status": {
		"code": 422,
		"reason": "Invalid",
		"message": concat("\n", [cause.message | some cause in shrunk]),
		"details": {"causes": shrunk},
	},
}

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
