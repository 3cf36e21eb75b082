# For each word of the config's `objects`: the updates that Kubernetes may refuse, as a part of a match condition.
# Only these call the webhook. The rows are those in unstuck/frozen/table.py.

# Whether a claim can grow depends on its class, which a match condition cannot read.
claims: >-
  (object.spec != oldObject.spec
  && (['accessModes', 'resources', 'volumeMode', 'selector', 'dataSource', 'dataSourceRef'].exists(key, object.spec[?key] != oldObject.spec[?key])
  || ['storageClassName', 'volumeName'].exists(key, key in oldObject.spec && object.spec[?key] != oldObject.spec[?key])
  || (object.spec.?volumeAttributesClassName != oldObject.spec.?volumeAttributesClassName
  && (oldObject.status.?phase.orValue('') != 'Bound' || object.spec.?volumeAttributesClassName.orValue('') == ''))
  || oldObject.metadata.?annotations[?'volume.beta.kubernetes.io/storage-class'].hasValue()))
  || object.metadata.?annotations[?'volume.beta.kubernetes.io/storage-class'] != oldObject.metadata.?annotations[?'volume.beta.kubernetes.io/storage-class']

# A queue such as Kueue tells each suspended Job where to run, and that is allowed.
jobs: >-
  object.spec != oldObject.spec
  && (['selector', 'completionMode', 'podFailurePolicy', 'backoffLimitPerIndex', 'managedBy', 'successPolicy'].exists(key, object.spec[?key] != oldObject.spec[?key])
  || (object.spec.?completions != oldObject.spec.?completions
  && !(object.spec.?completionMode.orValue('') == 'Indexed' && object.spec.?completions == object.spec.?parallelism))
  || (object.spec.template != oldObject.spec.template
  && !(oldObject.spec.?suspend.orValue(false) && !has(oldObject.status.startTime)
  && [object, oldObject].all(job, job.spec.template.spec.all(key, key in ['nodeSelector', 'tolerations', 'schedulingGates', 'affinity']
  || object.spec.template.spec[?key] == oldObject.spec.template.spec[?key]))
  && ['podAffinity', 'podAntiAffinity'].all(key, object.spec.template.spec.?affinity[?key] == oldObject.spec.template.spec.?affinity[?key]))))

# The API server puts back an address that an update leaves out only after admission.
services: >-
  object.spec != oldObject.spec && object.spec.type != 'ExternalName' && oldObject.spec.type != 'ExternalName'
  && ((oldObject.spec.?clusterIP.orValue('') == 'None'
  ? object.spec.?clusterIP.orValue('') != 'None' || object.spec.type != 'ClusterIP'
  : has(object.spec.clusterIP) && object.spec.?clusterIP != oldObject.spec.?clusterIP)
  || ['clusterIPs', 'ipFamilies'].exists(key, key in object.spec && key in oldObject.spec
  && [0, 1].exists(n, n < size(object.spec[key]) && n < size(oldObject.spec[key]) && object.spec[key][n] != oldObject.spec[key][n]))
  || (object.spec.type == 'LoadBalancer' && oldObject.spec.type == 'LoadBalancer'
  && (object.spec.?loadBalancerClass != oldObject.spec.?loadBalancerClass
  || (has(object.spec.healthCheckNodePort) && has(oldObject.spec.healthCheckNodePort)
  && object.spec.healthCheckNodePort != oldObject.spec.healthCheckNodePort))))
