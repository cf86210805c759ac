"""Quick evidences of `LatentClass` components."""
