name: perfwatch
description: Measures pushes, and compares each pull request with its base on the same GPU. See docs/github.md.

inputs:
  server:
    description: The URL of a perfwatch service. Without one, results stay in the runner's own database.
  token:
    description: For the service. Without one, the job signs in by OIDC.
  github-token:
    description: To fetch the base, and to comment.
    default: ${{ github.token }}
  project:
    description: By default the token's, the one in the repository's settings, or OWNER/NAME.
  bench:
    description: Only cases that match one of these regular expressions, one on a line.
  tags:
    description: Only cases with one of these tags, with commas between.
  python:
    description: The interpreter for benchmarks. By default the repository's setting, or else python3 on PATH.
  build:
    description: A shell command to run in each side's tree, in place of the repository's setting.
  name:
    description: Of this job's section in the comment. By default the workflow, the job and its matrix values.
  comment:
    description: Whether to comment on the pull request.
    default: "true"
  fail-on-regression:
    description: Whether a regression, or a run with no baseline or no end, fails the step.
    default: "false"
  time-limit:
    description: For measuring a pull request, such as 10m, in place of the repository's setting.
  explain:
    description: How many of the worst regressed cases to profile, once the verdict is out. 0 turns that off.
    default: "3"
  explain-time-limit:
    description: For profiling them all.
    default: 10m
  gpu-hour-price:
    description: In dollars, in place of the repository's setting.
  working-directory:
    description: Where in the workspace the repository is checked out.
    default: .
  allow-forks:
    description: Whether to run a fork's code. Only for a runner that is wiped after each job.
    default: "false"
  agent:
    description: Whether to work off the service's queue, in place of measuring this event.
    default: "false"
  perfwatch:
    description: A perfwatch command that is installed already. Nothing is installed then.

outputs:
  standing:
    description: Such as passed, regressed or no_baseline; for a push, measured.
    value: ${{ steps.measure.outputs.standing }}
  regressed:
    description: true or false.
    value: ${{ steps.measure.outputs.regressed }}
  comparison-id:
    description: The comparison's id.
    value: ${{ steps.measure.outputs.comparison-id }}
  json:
    description: The path of a file with the comparison, or with a push's run.
    value: ${{ steps.measure.outputs.json }}
  base:
    description: The commit that was compared against.
    value: ${{ steps.measure.outputs.base }}
  head:
    description: The pull request's own commit, or else the event's.
    value: ${{ steps.measure.outputs.head }}
  measured:
    description: The commit that was built, which for a pull request is its test merge.
    value: ${{ steps.measure.outputs.measured }}
  url:
    description: The comparison's page on the service.
    value: ${{ steps.measure.outputs.url }}
  traces:
    description: The path of a folder with the profiles' traces, to upload as an artifact. Empty if there are none.
    value: ${{ steps.measure.outputs.traces }}

runs:
  using: composite
  steps:
    - id: install
      name: Install perfwatch
      shell: bash
      env:
        INSTALLED: ${{ inputs.perfwatch }}
      run: bash "$GITHUB_ACTION_PATH/install.sh"

    - id: measure
      name: Measure
      shell: bash
      env:
        PERFWATCH_COMMAND: ${{ steps.install.outputs.command }}
        PERFWATCH_INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
        PERFWATCH_INPUT_COMMENT: ${{ inputs.comment }}
        PERFWATCH_INPUT_NAME: ${{ inputs.name }}
        PERFWATCH_INPUT_MATRIX: ${{ toJSON(matrix) }}
        PERFWATCH_INPUT_SERVER: ${{ inputs.server }}
        PERFWATCH_INPUT_TOKEN: ${{ inputs.token }}
        PERFWATCH_INPUT_PROJECT: ${{ inputs.project }}
        PERFWATCH_INPUT_BENCH: ${{ inputs.bench }}
        PERFWATCH_INPUT_TAGS: ${{ inputs.tags }}
        PERFWATCH_INPUT_PYTHON: ${{ inputs.python }}
        PERFWATCH_INPUT_BUILD: ${{ inputs.build }}
        PERFWATCH_INPUT_FAIL_ON_REGRESSION: ${{ inputs.fail-on-regression }}
        PERFWATCH_INPUT_TIME_LIMIT: ${{ inputs.time-limit }}
        PERFWATCH_INPUT_EXPLAIN: ${{ inputs.explain }}
        PERFWATCH_INPUT_EXPLAIN_TIME_LIMIT: ${{ inputs.explain-time-limit }}
        PERFWATCH_INPUT_GPU_HOUR_PRICE: ${{ inputs.gpu-hour-price }}
        PERFWATCH_INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        PERFWATCH_INPUT_ALLOW_FORKS: ${{ inputs.allow-forks }}
        PERFWATCH_INPUT_AGENT: ${{ inputs.agent }}
      # With exec, a cancellation's signal reaches perfwatch, and no shell is left with the tokens.
      run: exec "$PERFWATCH_COMMAND" action

    - id: end
      name: End the comment of a run that was killed
      if: always() && steps.install.outcome == 'success' && steps.measure.outputs.standing == ''
      shell: bash
      env:
        PERFWATCH_COMMAND: ${{ steps.install.outputs.command }}
        PERFWATCH_INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
        PERFWATCH_INPUT_COMMENT: ${{ inputs.comment }}
        PERFWATCH_INPUT_NAME: ${{ inputs.name }}
        PERFWATCH_INPUT_MATRIX: ${{ toJSON(matrix) }}
        JOB_STATUS: ${{ job.status }}
      run: exec "$PERFWATCH_COMMAND" action --after "$JOB_STATUS"
