{{/* From a path, a window, and the names of the time zones. */}}
{{- define "taintwise.windowFaults" -}}
{{- $path := first . -}}
{{- $window := index . 1 -}}
{{- with include "taintwise.badCronFields" $window.schedule -}}
  {{- printf "%s.schedule: not a cron schedule such as 0 22 * * 1-5: bad%s\n" $path . -}}
{{- end -}}
{{- if and (hasKey $window "timeZone") (not (has $window.timeZone (last .))) -}}
  {{- printf "%s.timeZone: there is no time zone %s\n" $path $window.timeZone -}}
{{- end -}}
{{- if not (regexMatch "[1-9]" (toString $window.duration)) -}}
  {{- printf "%s.duration: the duration must be more than 0, or the window never opens\n" $path -}}
{{- end -}}
{{- end -}}

{{/* The fields of a schedule that cronsim, the controller's cron library, refuses. */}}
{{- define "taintwise.badCronFields" -}}
{{- $parts := regexFindAll `[^\s\v\x{85}\p{Z}]+` (upper .) -1 -}}
{{- if eq (len $parts) 5 }}{{ $parts = prepend $parts "0" }}{{ end -}}
{{- if ne (len $parts) 6 }} number of fields
{{- else -}}
  {{- $days := dict "name" "day-of-month" "low" 1 "high" 31 "last" `^LW?(/0*[1-9]\d*)?$` -}}
  {{- $months := dict "name" "month" "low" 1 "high" 12 "words" "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC" -}}
  {{- $weekdays := dict "name" "day-of-week" "low" 0 "high" 7 "words" "SUN MON TUE WED THU FRI SAT" -}}
  {{- $_ := set $weekdays "last" `^(0*[0-7]L|(0*[0-7]|SUN|MON|TUE|WED|THU|FRI|SAT)#0*[1-5])$` -}}
  {{- $clock := list (dict "name" "second" "low" 0 "high" 59) (dict "name" "minute" "low" 0 "high" 59) (dict "name" "hour" "low" 0 "high" 23) -}}
  {{- range $at, $field := concat $clock (list $days $months $weekdays) -}}
    {{- $_ := set $field "values" list -}}
    {{- range splitList "," (index $parts $at) }}{{ include "taintwise.readCronTerm" (list $field .) }}{{ end -}}
    {{- if $field.isBad }} {{ $field.name }}{{ end -}}
  {{- end -}}
  {{- /* A day that none of the months has. */ -}}
  {{- $firstDay := 31 -}}
  {{- $longest := 0 -}}
  {{- range $days.values }}{{ $firstDay = min $firstDay . }}{{ end -}}
  {{- range $months.values }}{{ $longest = max $longest (index (list 0 31 29 31 30 31 30 31 31 30 31 30 31) .) }}{{ end -}}
  {{- if and (hasPrefix "*" (last $parts)) (not (or $days.isBad $months.isBad)) (gt $firstDay $longest) }} day-of-month{{ end -}}
{{- end -}}
{{- end -}}

{{/* From a field and one term of it. Adds to the field's `values`, or sets its `isBad`. */}}
{{- define "taintwise.readCronTerm" -}}
{{- $field := first . -}}
{{- $term := last . -}}
{{- if and $field.last (regexMatch ($field.last | default "") $term) -}}
  {{- $_ := set $field "values" (append $field.values 0) -}}
{{- else -}}
  {{- range $at, $word := regexFindAll `\w+` ($field.words | default "") -1 -}}
    {{- $term = regexReplaceAll (printf `(^|-)%s\b` $word) $term (printf "${1}%d" (add $at $field.low)) -}}
  {{- end -}}
  {{- $term = regexReplaceAll `^\*(/|$)` $term (printf "%d-%d${1}" $field.low $field.high) -}}
  {{- $span := splitList "/" $term | first | splitList "-" -}}
  {{- $hasStep := contains "/" $term -}}
  {{- $start := first $span | atoi -}}
  {{- $end := ternary $field.high (last $span | atoi) (and $hasStep (eq (len $span) 1)) -}}
  {{- if and (regexMatch `^\d+(-\d+)?(/0*[1-9]\d*)?$` $term) (le $field.low $start) (le $start $end) (le $end $field.high) -}}
    {{- $step := ternary (splitList "/" $term | last | atoi | min 60) 1 $hasStep -}}
    {{- $_ := set $field "values" (concat $field.values (untilStep $start (add1 $end | int) (int $step))) -}}
  {{- else -}}
    {{- $_ := set $field "isBad" true -}}
  {{- end -}}
{{- end -}}
{{- end -}}
