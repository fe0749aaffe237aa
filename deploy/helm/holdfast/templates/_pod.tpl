{{/* The labels of every object. */}}
{{- define "holdfast.labels" -}}
app.kubernetes.io/name: holdfast
{{- end }}

{{/* What selects the replicas, and not the pod that uninstalls. */}}
{{- define "holdfast.selector" -}}
{{ include "holdfast.labels" . }}
app.kubernetes.io/component: controller
{{- end }}

{{/* The metadata of an object that belongs to the Deployment. */}}
{{- define "holdfast.metadata" -}}
name: holdfast-ctrl
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "holdfast.selector" . | nindent 2 }}
{{- end }}

{{/* What the replicas' pods share with the one that uninstalls. */}}
{{- define "holdfast.pod" -}}
serviceAccountName: holdfast-ctrl
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: holdfast.node-restriction.kubernetes.io/pool, operator: DoesNotExist}
            {{- with .Values.nodeRequirements }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* The same for their containers. */}}
{{- define "holdfast.container" -}}
{{- $image := .Values.image -}}
name: holdfast-ctrl
{{- if $image.digest }}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else }}
image: {{ printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
command: [holdfast-ctrl]
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- with .Values.resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.extraEnv }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
