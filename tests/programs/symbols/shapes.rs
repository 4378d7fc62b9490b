// Rust with generics and a trait. It is looked at, never run.
mod geometry {
    pub trait Sides {
        fn perimeter(&self) -> u64;
    }

    impl Sides for [u64; 3] {
        #[inline(never)]
        fn perimeter(&self) -> u64 {
            self.iter().sum()
        }
    }

    #[inline(never)]
    pub fn longest<T: Ord + Copy>(lengths: &mut [T]) -> T {
        lengths.sort();
        lengths[lengths.len() - 1]
    }
}

fn main() {
    use geometry::Sides;
    let mut lengths = [3, 4, std::env::args().count() as u64];
    println!("{}", geometry::longest(&mut lengths) + lengths.perimeter());
}
