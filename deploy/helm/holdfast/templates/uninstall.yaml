{{- /*
Runs while the controller's rights and the NodePools still exist. Without it, held nodes would keep
their marks, and their pods would tolerate a dead node for ever.

Whoever applies the output of `helm template` would run the Job at once. `lookup` finds nothing there.
*/}}
{{- define "holdfast.uninstall" -}}
name: holdfast-uninstall
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "holdfast.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
{{- $when := .Values.uninstallJob | default "auto" -}}
{{- if or (eq $when "always") (and (eq $when "auto") (lookup "v1" "Namespace" "" "kube-system")) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "holdfast.uninstall" . | nindent 2 }}
rules:
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [holdfast-ctrl]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "holdfast.uninstall" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-uninstall}
subjects:
  - {kind: ServiceAccount, name: holdfast-ctrl, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "holdfast.uninstall" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- merge (include "holdfast.labels" . | fromYaml) (dict "app.kubernetes.io/component" "uninstall") (.Values.podLabels | default dict) | toYaml | nindent 8 }}
    spec:
      {{- include "holdfast.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{ include "holdfast.container" . | indent 10 | trim }}
          args: [uninstall, "--namespace={{ .Release.Namespace }}", --deployment=holdfast-ctrl]
{{- end }}
