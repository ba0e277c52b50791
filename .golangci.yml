version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, nolintlint, unconvert]
  settings:
    misspell:
      ignore-rules: [centre, centres]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
