// As forms.c, for the operators and containers of C++. With an argument, it also catches the
// exception of a request that cannot be met.
#include <cstdio>
#include <new>
#include <vector>

#define FRAME __attribute__((noipa))

struct Plain {
    char bytes[1000];
};

struct alignas(128) Aligned {
    char bytes[1280];
};

static void *volatile last;

template <typename Type> static Type *seen(Type *block) {
    last = block;
    return static_cast<Type *>(last);
}

FRAME void keep_new() {
    seen(new Plain);
}

FRAME void keep_array() {
    seen(new char[2000]);
}

FRAME void keep_nothrow() {
    seen(new (std::nothrow) Plain);
}

FRAME void keep_aligned() {
    seen(new Aligned);
}

FRAME void keep_vector() {
    alignas(std::vector<long>) char place[sizeof(std::vector<long>)];
    seen((new (place) std::vector<long>(500))->data());
}

FRAME void free_new() {
    delete seen(new Plain);
}

FRAME void free_array() {
    delete[] seen(new char[2000]);
}

FRAME void free_aligned() {
    delete seen(new Aligned);
}

int main(int argc, char **) {
    std::puts("keep_new 10000\nkeep_array 20000\nkeep_nothrow 10000\nkeep_aligned 12800\n"
              "keep_vector 40000\nfree_new 10000\nfree_array 20000\nfree_aligned 12800");
    for (int i = 0; i < 10; i++)
        for (auto form : {keep_new, keep_array, keep_nothrow, keep_aligned, keep_vector, free_new,
                          free_array, free_aligned})
            form();
    try {
        seen(new char[static_cast<size_t>(argc - 1) << 55]);
    } catch (const std::bad_alloc &) {
        std::puts("caught 0");
    }
}
