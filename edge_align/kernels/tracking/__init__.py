"""The multi-face tracker."""
