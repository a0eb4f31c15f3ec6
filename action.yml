name: unwind-audit
description: Check that a profiler gets whole stacks through the packages and binaries that you built.
branding:
  icon: layers
  color: orange

inputs:
  paths:
    description: Directories, packages or ELF files, one to a line. Globs are expanded.
    required: true
  policy:
    description: A shipped policy or a policy file. Without it, unwind-audit.toml decides, or `default`.
  waivers:
    description: Waiver files, one to a line.
  baseline:
    description: An earlier JSON result. Only new or worse findings fail.
  fail-on:
    description: The mildest severity that fails, `error` or `warning`; or `never`.
  output-dir:
    description: Where unwind-audit.html, unwind-audit.json and unwind-audit.sarif are written.
    default: unwind-audit-results

outputs:
  status:
    description: The exit status. 0 passed, 1 violations, 2 bad usage, 3 incomplete.
    value: ${{ steps.audit.outputs.status }}

runs:
  using: composite
  steps:
    # A container job has a Python of its own, and setup-python's builds may not run there.
    - id: own
      name: Look for Python 3.11 or later
      shell: bash
      run: |
        for name in python3 python3.14 python3.13 python3.12 python3.11; do
          if "$name" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "python-path=$(command -v "$name")" >>"$GITHUB_OUTPUT"
            break
          fi
        done

    - id: downloaded
      if: steps.own.outputs.python-path == ''
      uses: actions/setup-python@v6 # It sets LD_LIBRARY_PATH, without which a container cannot run its Python.
      with:
        python-version: "3.13"

    - name: Install unwind-audit
      shell: bash
      env:
        PYTHON: ${{ steps.own.outputs.python-path || steps.downloaded.outputs.python-path }}
        UNWIND_AUDIT_COMPILE: "0" # For one project's packages, compiling takes longer than it saves.
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/unwind-audit"
        "$RUNNER_TEMP/unwind-audit/bin/pip" install --quiet "$GITHUB_ACTION_PATH"

    - id: audit
      name: Audit
      shell: bash
      # Inputs reach the script only as variables, so that no value can become shell code.
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_WAIVERS: ${{ inputs.waivers }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_OUTPUT_DIR: ${{ inputs.output-dir }}
      run: |
        IFS=$'\r\n'
        arguments=()
        if [ -n "$INPUT_POLICY" ]; then arguments+=("--policy=$INPUT_POLICY"); fi
        if [ -n "$INPUT_BASELINE" ]; then arguments+=("--baseline=$INPUT_BASELINE"); fi
        if [ -n "$INPUT_FAIL_ON" ]; then arguments+=("--fail-on=$INPUT_FAIL_ON"); fi
        for file in $INPUT_WAIVERS; do arguments+=("--waivers=$file"); done
        for suffix in html json sarif; do arguments+=("--output=$INPUT_OUTPUT_DIR/unwind-audit.$suffix"); done
        arguments+=(--)
        for path in $INPUT_PATHS; do arguments+=("$path"); done

        # A name from a package must not be read as a workflow command.
        token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
        echo "::stop-commands::$token"
        log=$RUNNER_TEMP/unwind-audit.log
        status=0
        "$RUNNER_TEMP/unwind-audit/bin/unwind-audit" audit "${arguments[@]}" >"$log" 2>&1 || status=$?
        cat "$log"
        echo "::$token::"

        sed 's/^/    /' "$log" >>"$GITHUB_STEP_SUMMARY"
        echo "status=$status" >>"$GITHUB_OUTPUT"
        exit "$status"
