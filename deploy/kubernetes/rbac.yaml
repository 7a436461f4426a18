# The least that Skerry needs to run jobs in one namespace:
#   kubectl apply -n ml -f rbac.yaml
#   kubectl create clusterrolebinding skerry-ml --clusterrole skerry-survey --serviceaccount ml:skerry
apiVersion: v1
kind: ServiceAccount
metadata: {name: skerry}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: skerry}
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete, deletecollection, get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [deletecollection, get, list, watch]
  # Files and logs travel by exec; `skerry forward` uses the other.
  - apiGroups: [""]
    resources: [pods/exec, pods/portforward]
    verbs: [create, get]
  # An exceeded quota and a failed mount show only here.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, deletecollection, patch]
  # For the entry of a service.
  - apiGroups: [""]
    resources: [services]
    verbs: [create, get, patch]
  # For `skerry clusters check`, where the cluster file names a queue.
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: skerry}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: skerry}
subjects: [{kind: ServiceAccount, name: skerry}]
---
# To count free room. Without the right to pods, only those of its own namespace are counted.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: skerry-survey}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
