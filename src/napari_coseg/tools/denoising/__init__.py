"""Edge-preserving denoising."""
