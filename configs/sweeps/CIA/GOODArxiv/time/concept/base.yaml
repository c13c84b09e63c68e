includes: [../../../base.yaml]
