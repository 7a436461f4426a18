# What `skerry apply` needs besides rbac.yaml. Add any other kind that your manifests hold.
#   kubectl apply -n ml -f apply-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: skerry-apply}
rules:
  - apiGroups: [""]
    resources: [configmaps, persistentvolumeclaims, pods, secrets, serviceaccounts, services]
    verbs: [create, delete, get, patch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [create, delete, get, patch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [create, delete, get, patch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [create, delete, get, patch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [create, delete, get, patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [create, delete, get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: skerry-apply}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: skerry-apply}
subjects: [{kind: ServiceAccount, name: skerry}]
