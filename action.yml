name: torchvet
description: Checks PyTorch models and uploads the findings to code scanning

inputs:
  targets:
    description: Archives, folders, globs or file.py:function targets, one on each line
    required: true
  arguments:
    description: Further options of torchvet check, quoted as in a shell
    default: ""
  fail-on:
    description: The lowest level that fails the job (note, warning or error), or never. Default as for torchvet check
    default: ""
  python:
    description: The Python that has the project's torch
    default: python
  sarif-file:
    description: Where the report is written
    default: torchvet.sarif
  upload:
    description: Whether to upload the report to code scanning
    default: "true"
  category:
    description: Tells this report from others for the same commit
    default: torchvet

outputs:
  status:
    description: 0 for nothing at the failing level, 1 for findings, 2 if a target could not be checked
    value: ${{ steps.check.outputs.status }}

runs:
  using: composite
  steps:
    - id: identify
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: '"$PYTHON" "$GITHUB_ACTION_PATH/action/steps.py" identify'

    - id: restore
      uses: actions/cache/restore@v4
      with:
        key: ${{ steps.identify.outputs.key }}
        path: ${{ steps.identify.outputs.wheels }}

    - shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        WHEELS: ${{ steps.identify.outputs.wheels }}
      run: '"$PYTHON" "$GITHUB_ACTION_PATH/action/steps.py" install'

    # Saved now, since a job that fails on findings would save nothing at its end.
    - if: steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        key: ${{ steps.identify.outputs.key }}
        path: ${{ steps.identify.outputs.wheels }}

    - id: check
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        TARGETS: ${{ inputs.targets }}
        ARGUMENTS: ${{ inputs.arguments }}
        FAIL_ON: ${{ inputs.fail-on }}
        SARIF_FILE: ${{ inputs.sarif-file }}
      run: '"$PYTHON" "$GITHUB_ACTION_PATH/action/steps.py" check'

    # A report that lacks a target would close that target's alerts as fixed.
    - if: inputs.upload == 'true' && steps.check.outputs.status != '2'
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ inputs.sarif-file }}
        category: ${{ inputs.category }}

    - shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        STATUS: ${{ steps.check.outputs.status }}
        FAIL_ON: ${{ inputs.fail-on }}
      run: '"$PYTHON" "$GITHUB_ACTION_PATH/action/steps.py" conclude'
