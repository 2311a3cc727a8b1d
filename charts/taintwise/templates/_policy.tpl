{{/*
What the controller refuses in a policy and values.schema.json cannot say, or not in words that help: one line for each
fault. It follows policy/validation.py.
*/}}
{{- define "taintwise.policyFaults" -}}
{{- $policy := .Values.policy | default dict -}}

{{- range $section := list "gates" "problems" "clusters" "restrict" -}}
  {{- $names := list -}}
  {{- range $at, $entry := get $policy $section | default list -}}
    {{- $path := printf "policy.%s[%d]" $section $at -}}
    {{- if hasKey $entry "name" -}}
      {{- if has .name $names }}{{ printf "%s.name: two entries are named %s\n" $path .name }}{{ end -}}
      {{- $names = append $names .name -}}
    {{- end -}}
    {{- with .taint -}}
      {{- include "taintwise.taintFaults" (list (print $path ".taint") .) -}}
      {{- if not .key }}{{ printf "%s.taint.key: a taint needs a key\n" $path }}{{ end -}}
      {{- if not (or .effect (eq $section "restrict")) }}{{ printf "%s.taint.effect: a taint needs an effect\n" $path }}{{ end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- if kindIs "map" $policy.evict -}}
  {{- if and $policy.evict.taints $policy.evict.profiles }}{{ print "policy.evict: `taints` cannot be combined with profiles\n" }}{{ end -}}
  {{- if not (or $policy.evict.taints $policy.evict.profiles) }}{{ print "policy.evict: needs taints, the list of taints whose pods are evicted\n" }}{{ end -}}
{{- end -}}

{{- $zones := regexFindAll `\S+` (.Files.Get "files/time-zones.txt") -1 -}}
{{- range $at, $window := ($policy.limits).windows -}}
  {{- include "taintwise.windowFaults" (list (printf "policy.limits.windows[%d]" $at) $window $zones) -}}
{{- end -}}

{{- $compares := (($policy.cluster).featureGates).TaintTolerationComparisonOperators -}}
{{- range $at, $entry := $policy.inject -}}
  {{- range $each, $toleration := .tolerations -}}
    {{- include "taintwise.tolerationFaults" (list (printf "policy.inject[%d].tolerations[%d]" $at $each) $toleration $compares) -}}
  {{- end -}}
{{- end -}}

{{- $selectors := .Files.Get "files/selectors.json" | fromJson -}}
{{- range $selectors.fields -}}
  {{- include "taintwise.selectorFaults" (list "policy" $policy (splitList "." .) $selectors.pattern) -}}
{{- end -}}
{{- end -}}

{{/* From a path, and a taint or a toleration. A field that is empty passes. */}}
{{- define "taintwise.taintFaults" -}}
{{- $path := first . -}}
{{- $name := `[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?` -}}
{{- $label := `[a-z0-9]([-a-z0-9]*[a-z0-9])?` -}}
{{- with (last .).key -}}
  {{- if or (not (regexMatch (printf `^(%s(\.%s)*/)?%s$` $label $label $name) .)) (regexMatch `^.{254,}/` .) -}}
    {{- printf "%s.key: %q is not a valid key\n" $path . -}}
  {{- end -}}
{{- end -}}
{{- with (last .).value -}}
  {{- if not (regexMatch (printf "^%s$" $name) .) }}{{ printf "%s.value: %q is not a valid value\n" $path . }}{{ end -}}
{{- end -}}
{{- with (last .).effect -}}
  {{- if not (has . (list "NoSchedule" "PreferNoSchedule" "NoExecute")) -}}
    {{- printf "%s.effect: %q is not NoSchedule, PreferNoSchedule or NoExecute\n" $path . -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* From a path, a toleration, and whether Gt and Lt are on. */}}
{{- define "taintwise.tolerationFaults" -}}
{{- $path := first . -}}
{{- $it := index . 1 -}}
{{- $operator := $it.operator | default "Equal" -}}
{{- $value := $it.value | default "" -}}
{{- $isComparison := has $operator (list "Gt" "Lt") -}}
{{- include "taintwise.taintFaults" (list $path (ternary (omit $it "value") $it $isComparison)) -}}
{{- if and $isComparison (not (index . 2)) -}}
  {{- printf "%s.operator: %s needs cluster.featureGates.TaintTolerationComparisonOperators\n" $path $operator -}}
{{- else if not (or $isComparison (has $operator (list "Equal" "Exists"))) -}}
  {{- printf "%s.operator: %q is not Equal or Exists\n" $path $operator -}}
{{- else if and (not $it.key) (ne $operator "Exists") -}}
  {{- printf "%s.operator: a toleration with no key needs the operator Exists\n" $path -}}
{{- else if and $value (eq $operator "Exists") -}}
  {{- printf "%s.value: the operator Exists takes no value\n" $path -}}
{{- else if and $isComparison (ne $value (atoi $value | toString)) -}}
  {{- printf "%s.value: %s needs a whole number, not %q\n" $path $operator $value -}}
{{- end -}}
{{- if and (not (kindIs "invalid" $it.tolerationSeconds)) (ne ($it.effect | default "") "NoExecute") -}}
  {{- printf "%s.tolerationSeconds: needs the effect NoExecute\n" $path -}}
{{- end -}}
{{- end -}}

{{/* From a path, the value there, the keys that lead on from it to a selector, and the pattern of one. */}}
{{- define "taintwise.selectorFaults" -}}
{{- $path := first . -}}
{{- $value := index . 1 -}}
{{- $keys := index . 2 -}}
{{- $pattern := last . -}}
{{- if not $value -}}
{{- else if kindIs "slice" $value -}}
  {{- range $at, $each := $value }}{{ include "taintwise.selectorFaults" (list (printf "%s[%d]" $path $at) $each $keys $pattern) }}{{ end -}}
{{- else if $keys -}}
  {{- include "taintwise.selectorFaults" (list (print $path "." (first $keys)) (get $value (first $keys)) (rest $keys) $pattern) -}}
{{- else -}}
  {{- if kindIs "map" $value -}}
    {{- $pairs := list -}}
    {{- range $key, $each := $value }}{{ $pairs = append $pairs (print $key "=" (ternary $each (toJson $each) (kindIs "string" $each))) }}{{ end -}}
    {{- $value = join "," $pairs -}}
  {{- end -}}
  {{- if not (regexMatch $pattern $value) -}}
    {{- printf "%s: %q is not a label selector: write it as for kubectl, such as a=b,c in (d,e)\n" $path $value -}}
  {{- end -}}
{{- end -}}
{{- end -}}
