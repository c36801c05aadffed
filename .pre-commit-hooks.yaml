- id: registry-audit
  name: registry audit
  description: Find faults in Unity and registry manifests, locks and package.json files, offline.
  entry: registry audit
  language: python
  # A change to one file can put another out of step, so the whole repository is audited.
  pass_filenames: false
  files: (?i)(^|/)(manifest\.json|packages-lock\.json|package\.json|ProjectVersion\.txt|registry\.(toml|lock)|[^/]+\.(tgz|tar\.gz))$
