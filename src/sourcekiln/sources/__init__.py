"""From a recipe's origins, pull requests and patches to a source tree."""
