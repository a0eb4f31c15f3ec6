# Add these jobs to .packit.yaml, with unwind-audit.fmf in plans/.
jobs:
  - job: copr_build
    trigger: pull_request
    targets: [fedora-rawhide-x86_64, fedora-rawhide-aarch64]

  - job: tests
    trigger: pull_request
    identifier: unwind-audit
    targets: [fedora-rawhide-x86_64, fedora-rawhide-aarch64]
    tmt_plan: /plans/unwind-audit
