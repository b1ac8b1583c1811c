rules:
  self-repository:
    disable: true # actionlint does not know the `$/` form yet
