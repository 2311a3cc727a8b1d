{{/* The ClusterRole's rules: what the policy reads, and what its rules that are not a dry run write. */}}
{{- define "taintwise.clusterRules" -}}
{{- $policy := include "taintwise.widestPolicy" . | fromJson -}}
{{- $evict := $policy.evict | default dict -}}

{{- $drains := list -}}
{{- range $policy.problems }}{{ if .drain }}{{ $drains = append $drains . }}{{ end }}{{ end -}}
{{- $evicting := compact (append $drains $evict) -}}
{{- $onNodes := concat ($policy.gates | default list) ($policy.problems | default list) $evicting -}}
{{- $keeping := list -}}
{{- range $evicting }}{{ if .keepAvailable }}{{ $keeping = append $keeping . }}{{ end }}{{ end -}}
{{- $fits := or $keeping (and $evict (dig "requireFit" true $evict)) -}}

{{- $reads := dict "/nodes" true "taintwise.dev/policies" .Values.watchPolicies -}}
{{- /* With nodeCleanup also to find a pod that a removed rule, or a killed drain, has left detached. */ -}}
{{- $_ := set $reads "/pods" (or $policy.gates $evicting $policy.inject .Values.rbac.nodeCleanup) -}}
{{- $_ := set $reads "apps/daemonsets" (or $policy.gates $policy.inject $fits) -}}
{{- $_ := set $reads "batch/jobs" $evicting -}}
{{- range list "apps/deployments" "apps/replicasets" "apps/statefulsets" -}}
  {{- /* Also with `maxPerOwner: null`, since Helm may drop a null and so bring the default back. */ -}}
  {{- $_ := set $reads . (or $evict $keeping $policy.inject) -}}
{{- end -}}
{{- range list "/namespaces" "/persistentvolumeclaims" "/persistentvolumes" "/resourcequotas" "storage.k8s.io/csinodes" "storage.k8s.io/storageclasses" "karpenter.sh/provisioners" "karpenter.sh/nodeoverlays" "karpenter.k8s.aws/ec2nodeclasses" "karpenter.azure.com/aksnodeclasses" "eks.amazonaws.com/nodeclasses" "machine.openshift.io/machinesets" "autoscaling.openshift.io/machineautoscalers" -}}
  {{- $_ := set $reads . $fits -}}
{{- end -}}
{{- $_ := set $reads "karpenter.sh/nodepools" (or $fits $policy.gates) -}}
{{- range $evict.profiles -}}
  {{- if .namespaceLabels }}{{ $_ := set $reads "/namespaces" true }}{{ end -}}
  {{- if has "PodsWithoutPDB" (.protect | default list) }}{{ $_ := set $reads "policy/poddisruptionbudgets" true }}{{ end -}}
  {{- if kindIs "string" .priorityThreshold }}{{ $_ := set $reads "scheduling.k8s.io/priorityclasses" true }}{{ end -}}
{{- end -}}
{{- if and .Values.webhook.enabled $policy.restrict -}}
  {{- $_ := set $reads "node.k8s.io/runtimeclasses" true -}}
  {{- $_ := set $reads "/namespaces" true -}}
{{- end -}}

{{- range $name, $isRead := $reads }}
{{- if $isRead }}
- apiGroups: [{{ splitList "/" $name | first | quote }}]
  resources: [{{ splitList "/" $name | last }}]
  verbs: [list, watch]
{{- end }}
{{- end }}
{{- if $fits }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-autoscaler-status]
  verbs: [list, watch]
{{- end }}

{{- if not .Values.dryRun }}
{{- $patchesNodes := or .Values.rbac.nodeCleanup (include "taintwise.anyLive" $onNodes) }}
{{- /* Putting a detached pod back changes its ownerReferences, which no subresource allows. So it needs `patch pods`. */}}
{{- $patchesPods := or .Values.rbac.nodeCleanup (include "taintwise.anyLive" (concat ($policy.inject | default list) $keeping)) }}
{{- if $patchesNodes }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, patch]
{{- end }}
{{- if $patchesPods }}
- apiGroups: [""]
  resources: [pods]
  verbs: [get, patch]
{{- end }}
{{- if include "taintwise.anyLive" $evicting }}
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
{{- end }}
{{- if .Values.watchPolicies }}
- apiGroups: [taintwise.dev]
  resources: [policies/status]
  verbs: [patch]
{{- end }}
{{- if or $patchesNodes $patchesPods }}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}
{{- end }}

{{- if eq (include "taintwise.certificateSource" .) "self" }}
{{- $mutates := include "taintwise.mutates" . }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [{{ include "taintwise.webhookName" . }}]
  verbs: [get, patch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [{{ include "taintwise.webhookName" . }}]
  verbs: [get{{ if $mutates }}, patch{{ end }}]
{{- end }}
{{- end -}}

{{/* Not empty when one of these policy entries is not a dry run. */}}
{{- define "taintwise.anyLive" -}}
{{- range . }}{{ if not .dryRun }}true{{ end }}{{ end -}}
{{- end -}}

{{/* The Role's rules. RBAC cannot limit `create` to a name, so the chart makes the Secret, empty. */}}
{{- define "taintwise.namespaceRules" -}}
{{- if not .Values.dryRun }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "taintwise.name" . }}, {{ include "taintwise.name" . }}-status]
  verbs: [get, update]
{{- end }}
{{- if eq (include "taintwise.certificateSource" .) "self" }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "taintwise.webhookName" . }}]
  verbs: [get, patch]
{{- end }}
{{- end -}}
