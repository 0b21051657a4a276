//! One sum over an array of structs, and over a struct of arrays. The first misses the cache eight times as often.
//!
//! ```text
//! aftertrace run --instrument calls,memory -- cargo run --release --features hooks --example layouts
//! aftertrace cache
//! ```

use std::hint::black_box;

use aftertrace::{Layout, memory};

const PARTICLES: usize = 1 << 16;
const PASSES: usize = 10;

/// 64 bytes, of which the sum needs 8.
#[derive(Clone, Copy, Default, Layout)]
#[repr(align(64))]
struct Particle {
    position: [f64; 3],
    velocity: [f64; 3],
    charge: f64,
    mass: f64,
}

#[derive(Clone, Copy, Layout)]
struct Mass(f64);

struct Particles {
    _positions: Vec<[f64; 3]>,
    _velocities: Vec<[f64; 3]>,
    _charges: Vec<f64>,
    masses: Vec<Mass>,
}

#[inline(never)]
fn array_of_structs(particles: &[Particle]) -> f64 {
    particles.iter().map(|particle| particle.mass).sum()
}

#[inline(never)]
fn struct_of_arrays(particles: &Particles) -> f64 {
    particles.masses.iter().map(|mass| mass.0).sum()
}

fn main() {
    let structs = vec![Particle { mass: 1.5, ..Particle::default() }; PARTICLES];
    let arrays = Particles {
        _positions: structs.iter().map(|particle| particle.position).collect(),
        _velocities: structs.iter().map(|particle| particle.velocity).collect(),
        _charges: structs.iter().map(|particle| particle.charge).collect(),
        masses: structs.iter().map(|particle| Mass(particle.mass)).collect(),
    };
    // Starting here leaves the filling out of the trace.
    aftertrace::init();
    let _typed = (memory::annotate(&structs), memory::annotate(&arrays.masses));
    let by_structs: f64 = (0..PASSES).map(|_| array_of_structs(black_box(&structs))).sum();
    let by_arrays: f64 = (0..PASSES).map(|_| struct_of_arrays(black_box(&arrays))).sum();
    println!("{by_structs} and {by_arrays}");
}
