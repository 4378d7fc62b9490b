//! As forms.c, for Rust's boxes and vectors.

#[repr(align(128))]
struct Aligned([u8; 1280]);

fn seen<T>(block: *const T) {
    unsafe { std::ptr::read_volatile(&block) };
}

#[inline(never)]
#[no_mangle]
fn keep_vector() {
    seen(vec![1u8; 3000].leak().as_ptr());
}

#[inline(never)]
#[no_mangle]
fn keep_zeroed() {
    seen(vec![0u8; 5000].leak().as_ptr());
}

#[inline(never)]
#[no_mangle]
fn keep_aligned() {
    seen(Box::leak(Box::new(Aligned([1; 1280]))).0.as_ptr());
}

#[inline(never)]
#[no_mangle]
fn free_grown() {
    let mut bytes = vec![1u8; 1000];
    seen(bytes.as_ptr());
    bytes.reserve_exact(6000);
    seen(bytes.as_ptr());
}

fn main() {
    println!("keep_vector 30000\nkeep_zeroed 50000\nkeep_aligned 12800\nfree_grown 80000");
    for _ in 0..10 {
        keep_vector();
        keep_zeroed();
        keep_aligned();
        free_grown();
    }
}
