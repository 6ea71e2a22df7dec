"""The set-ups and experiments of Ribli, Pataki & Csabai (2019)."""
