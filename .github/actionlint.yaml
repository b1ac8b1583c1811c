paths:
  .github/workflows/build.yml:
    ignore:
      # GitHub has these, and actionlint does not know them yet.
      - property "workflow_(repository|sha)" is not defined
