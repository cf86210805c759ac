"""Plans that hold a regression: their smooth density, its modes, and Hamiltonian draws from it."""
