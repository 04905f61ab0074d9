"""One large object in two photographs, by colour densities as in GrabCut."""
