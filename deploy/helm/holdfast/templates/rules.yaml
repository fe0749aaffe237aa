{{- /*
The definitions, RBAC and admission policies are the files that the testbed applies. They are not in
crds/, where Helm would never upgrade them.
*/}}
{{- if has .Release.Namespace (list "default" "kube-node-lease") }}
{{- fail (printf "Holdfast cannot share the namespace %s; add --namespace holdfast-system --create-namespace" .Release.Namespace) }}
{{- end }}
{{- $files := .Files.Glob "manifests/*.yaml" }}
{{- if not $files }}
{{- fail "the chart's folder manifests is empty; use a whole checkout, or a packaged chart" }}
{{- end }}
{{- if eq (toString .Values.hubSigner) "holdfast" }}
{{- $files = .Files.Glob "manifests/**.yaml" }}
{{- end }}
{{- range $path, $_ := $files }}
{{- $text := $.Files.Get $path | replace "namespace: holdfast-system" (printf "namespace: %q" $.Release.Namespace) }}
{{- $text = $text | replace ":holdfast-system:" (printf ":%s:" $.Release.Namespace) }}
{{- $text = $text | replace `expression: "[]"` (printf "expression: %s" ($.Values.nodeDeleters | default list | toJson | toJson)) }}
{{- range regexSplit "(?m)^---\\s*$" $text -1 }}
{{- $object := fromYaml . }}
{{- with $object.Error }}
{{- fail (printf "%s: %s" $path .) }}
{{- end }}
{{- if and $object (ne $object.kind "Namespace") }}
{{- $added := dict "labels" (include "holdfast.labels" $ | fromYaml) }}
{{- if and $.Values.keepCustomResources (eq $object.kind "CustomResourceDefinition") }}
{{- $_ := set $added "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- end }}
---
{{ merge $object (dict "metadata" $added) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
