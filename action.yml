name: taintwise
description: Find mistakes in Kubernetes taints and tolerations, and annotate the pull request with them.
inputs:
  paths:
    description: Files and folders to check, one on each line.
    default: .
  policy:
    description: A Policy file. By default taintwise.yaml, if it exists.
    default: ""
  baseline:
    description: A baseline file. Findings that are in this file do not fail the check.
    default: ""
  fail-on:
    description: The lowest severity that fails the check. One of error, warning, note or never.
    default: error
  fail-on-unread:
    description: If true, also fail when a file that may define a pod or a node was not checked.
    default: "false"
  sarif-file:
    description: Also write SARIF to this file, for github/codeql-action/upload-sarif.
    default: ""
  pull:
    description: If true, first download the charts and modules that the files refer to, and cache them between runs.
    default: "false"
runs:
  using: composite
  steps:
    - name: Install taintwise
      shell: bash
      # The checkout may be a stranger's pull request. Python would import its venv.py, pip/ or sitecustomize.py, and
      # pyenv would obey its .python-version. So leave the checkout, and run Python in isolated mode (-I).
      run: |
        cd "$RUNNER_TEMP"
        unset PYTHONPATH PYTHONHOME PYTHONUSERBASE
        python3 -I -m venv "$RUNNER_TEMP/taintwise"
        "$RUNNER_TEMP/taintwise/bin/python" -I -m pip install --quiet \
          -c "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"
    - name: Cache the downloaded charts and modules
      if: inputs.pull == 'true'
      uses: actions/cache@v4
      with:
        # Only the downloads. The rest of the cache holds rendered charts, which contain the values they were given.
        path: |
          ${{ runner.temp }}/taintwise-cache/trees
          ${{ runner.temp }}/taintwise-cache/index
        key: taintwise-pulled-${{ runner.os }}-${{ hashFiles('**/*.yaml', '**/*.yml', '**/*.tf', '**/Chart.lock') }}
        restore-keys: taintwise-pulled-${{ runner.os }}-
    - name: Check
      shell: bash
      # Inputs reach the script as variables, so that none can be taken for shell code.
      env:
        PATHS: ${{ inputs.paths }}
        POLICY: ${{ inputs.policy }}
        BASELINE: ${{ inputs.baseline }}
        FAIL_ON: ${{ inputs.fail-on }}
        FAIL_ON_UNREAD: ${{ inputs.fail-on-unread }}
        SARIF_FILE: ${{ inputs.sarif-file }}
        PULL: ${{ inputs.pull }}
      run: |
        taintwise() { "$RUNNER_TEMP/taintwise/bin/python" -I -m taintwise "$@"; }
        options=()
        while IFS= read -r path; do
          if [ -n "$path" ]; then options+=("--filename=$path"); fi
        done <<< "${PATHS:-.}"
        if [ -n "$POLICY" ]; then options+=("--policy=$POLICY"); fi
        if [ "$PULL" = true ]; then
          export TAINTWISE_CACHE="$RUNNER_TEMP/taintwise-cache"
          taintwise pull "${options[@]}" || echo "::warning::taintwise could not download every chart or module, so some files may not be checked"
        fi
        if [ -n "$BASELINE" ]; then options+=("--baseline=$BASELINE"); fi
        # Bad input fails the last command too, so the summary need not stop it from annotating.
        taintwise check "${options[@]}" --fail-on never -o markdown >> "$GITHUB_STEP_SUMMARY" 2> /dev/null || true
        # Unlike the shell's `>`, --output-file does not write through a link that the pull request added.
        sarif_status=0
        if [ -n "$SARIF_FILE" ]; then
          taintwise check "${options[@]}" --fail-on never -o sarif "--output-file=$SARIF_FILE" || sarif_status=$?
        fi
        if [ "$FAIL_ON_UNREAD" = true ]; then options+=(--fail-on-unread); fi
        taintwise check "${options[@]}" "--fail-on=$FAIL_ON" -o github
        exit "$sarif_status"
