version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, nolintlint, unconvert]
  settings:
    misspell:
      ignore-rules: [centre, centres]
    staticcheck:
      # The defaults, less QF1001: !(a < b) is how a comparison refuses NaN too.
      checks: [all, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022, -QF1001]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
