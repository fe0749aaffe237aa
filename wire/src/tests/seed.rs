use proptest::test_runner::{Config as ProptestConfig, RngSeed};

/// The same cases on every run, unless `PROPTEST_RNG_SEED` picks others.
pub fn seeded() -> ProptestConfig {
    let config = ProptestConfig::default();
    let rng_seed = if config.rng_seed == RngSeed::Random {
        RngSeed::Fixed(1)
    } else {
        config.rng_seed
    };
    ProptestConfig {
        rng_seed,
        failure_persistence: None,
        ..config
    }
}
