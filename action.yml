name: libaudit
description: Audit a Python environment for native library conflicts, without running it

inputs:
  target:
    description: >-
      A lock or requirements file, a project, an environment, a wheel or an image.
      By default the active environment, ./.venv or the python on PATH.
    default: ""
  platforms:
    description: For a lock or requirements file, separated by white space or commas. By default the runner's.
    default: ""
  python:
    description: For a lock or requirements file, such as 3.12. By default the project's.
    default: ""
  cache:
    description: false to keep no downloaded packages between runs.
    default: "true"
  fail-on:
    description: error, warning, note or never. By default as the configuration says, or else error.
    default: ""
  strict:
    description: true to fail on a gap as well. By default as the configuration says, or else false.
    default: ""
  baseline:
    description: A file written by `libaudit scan --write-baseline`.
    default: ""
  sarif:
    description: Also write SARIF to this file.
    default: ""
  args:
    description: More options for `libaudit scan`, separated by white space.
    default: ""
  working-directory:
    description: Where the paths above start, and where the configuration is looked for.
    default: .

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false

    # From this checkout, into a venv of its own. The name libaudit on PyPI is another project's.
    - id: install
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_TARGET: ${{ inputs.target }}
        CHOICES: ${{ inputs.platforms }} ${{ inputs.python }} ${{ inputs.args }}
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # Its run path names the hosted runners' cache, which a container or your own runner has elsewhere.
        libraries="${PYTHON%/bin/*}/lib"
        export LD_LIBRARY_PATH="$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        tools="$RUNNER_TEMP/libaudit"
        "$PYTHON" -I -m venv "$tools"
        python="$tools/bin/python"
        [ -e "$python" ] || python="$tools/Scripts/python.exe"
        # The files that packages may be fetched for. Only conda's need the large extra.
        locks=() extra=""
        for file in "$INPUT_TARGET" "${INPUT_TARGET:-.}"/{*.lock,py{lock,project}.toml,{environment,conda-lock}.y*ml,requirements.{txt,in}}; do
          [ -f "${INPUT_TARGET:+$file}" ] || continue
          case "$file" in
            *.yml | *.yaml | *pixi.lock) locks+=("$file") extra="[conda]" ;;
            *.lock | *.toml | *.txt | *.in) locks+=("$file"); ! grep -q '^@EXPLICIT' "$file" || extra="[conda]" ;;
          esac
        done
        "$python" -I -m pip install --quiet "$GITHUB_ACTION_PATH$extra"
        key=""
        [ "${#locks[@]}" = 0 ] || key=$(cat -- "${locks[@]}" - <<< "$CHOICES" | cksum | tr ' ' -)
        printf '%s\n' "python=$python" "libraries=$libraries" "key=$key" >> "$GITHUB_OUTPUT"

    - id: restore
      if: ${{ inputs.cache != 'false' && steps.install.outputs.key != '' }}
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/libaudit-downloads
        key: libaudit-${{ runner.os }}-${{ github.job }}-${{ steps.install.outputs.key }}
        restore-keys: libaudit-${{ runner.os }}-${{ github.job }}-

    - id: audit
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        LIBRARIES: ${{ steps.install.outputs.libraries }}
        INPUT_TARGET: ${{ inputs.target }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_SARIF: ${{ inputs.sarif }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_PLATFORMS: ${{ inputs.platforms }}
        INPUT_PYTHON: ${{ inputs.python }}
        DOWNLOADS: ${{ steps.restore.outcome == 'success' && format('{0}/libaudit-downloads', runner.temp) || '' }}
      run: |
        read -r -d '' -a more <<< "$INPUT_ARGS" || true
        # The interpreter starts with its own libraries, and the audit sees the job's search path.
        export JOB_LIBRARY_PATH="${LD_LIBRARY_PATH-}"
        start='import os, runpy
        os.environ["LD_LIBRARY_PATH"] = os.environ.pop("JOB_LIBRARY_PATH", "")
        if not os.environ["LD_LIBRARY_PATH"]:
            del os.environ["LD_LIBRARY_PATH"]
        runpy.run_module("libaudit", run_name="__main__")'
        own="LD_LIBRARY_PATH=$LIBRARIES${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        scan=(env "$own" "$PYTHON" -I -c "$start" scan "${more[@]}")
        [ -z "$INPUT_TARGET" ] || scan+=("$INPUT_TARGET")
        [ -z "$INPUT_FAIL_ON" ] || scan+=(--fail-on "$INPUT_FAIL_ON")
        case "$INPUT_STRICT" in
          true) scan+=(--strict) ;;
          false) scan+=(--no-strict) ;;
          ?*) echo "::error::strict must be true or false"; exit 2 ;;
        esac
        [ -z "$INPUT_BASELINE" ] || scan+=(--baseline "$INPUT_BASELINE")
        [ -z "$INPUT_PLATFORMS" ] || scan+=(--platform "${INPUT_PLATFORMS//[[:space:]]/,}")
        [ -z "$INPUT_PYTHON" ] || scan+=(--python "$INPUT_PYTHON")
        [ -z "$INPUT_SARIF" ] || scan+=(--also "sarif=$INPUT_SARIF")
        [ -z "$DOWNLOADS" ] || export UV_CACHE_DIR="$DOWNLOADS/uv" RATTLER_CACHE_DIR="$DOWNLOADS/rattler"
        "${scan[@]}" --format github

    # Also after findings, which is when the next run comes soonest. The cache's own last step would not.
    - id: save
      if: ${{ !cancelled() && steps.restore.outcome == 'success' && steps.restore.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/libaudit-downloads
        key: ${{ steps.restore.outputs.cache-primary-key }}
