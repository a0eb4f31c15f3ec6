# Copy into .gitlab-ci.yml, or `include:` it. An earlier stage leaves the packages as artifacts.
# The policy, waivers and baseline come from unwind-audit.toml.
unwind-audit:
  stage: test
  image: python:3.13
  variables:
    UNWIND_AUDIT_SOURCE: ./tools/unwind-audit # Whatever pip installs: a checkout, a wheel, a git URL.
    UNWIND_AUDIT_INPUT: dist
    UNWIND_AUDIT_COMPILE: "0" # For one project's packages, compiling takes longer than it saves.
    GIT_SUBMODULE_STRATEGY: normal
  before_script:
    - pip install --quiet "$UNWIND_AUDIT_SOURCE"
  script:
    - unwind-audit audit -o unwind-audit.xml -o unwind-audit.html -o unwind-audit.json -- "$UNWIND_AUDIT_INPUT"
  artifacts:
    when: always
    expose_as: unwind-audit
    paths:
      - unwind-audit.html
      - unwind-audit.json
    reports:
      junit: unwind-audit.xml
