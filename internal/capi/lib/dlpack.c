//go:build cgo

// DLPack tensors over our arrays. Their deleter may be called on any thread, without the GIL, in a forked child or
// after the interpreter has gone, so it is C and not Python.
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "_cgo_export.h"

void pf_free(void *p) { free(p); }

// DLManagedTensor, with what it owns after it.
typedef struct Tensor {
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
    void *manager;
    void (*deleter)(struct Tensor *);

    uint64_t handle;
    pid_t pid;
    int64_t dimensions[];
} Tensor;

static void delete_tensor(Tensor *t) {
    if (t->pid == getpid()) pf_release(t->handle); // Go's threads do not survive a fork
    free(t);
}

// pf_tensor takes over the handle.
void *pf_tensor(uint64_t handle, void *data, int32_t device_type, int32_t device_id, uint8_t code, uint8_t bits,
                int32_t ndim, const int64_t *shape) {
    Tensor *t = malloc(sizeof(Tensor) + 2 * ndim * sizeof(int64_t));
    if (!t) return NULL;
    *t = (Tensor){data, device_type, device_id, ndim, code, bits, 1, t->dimensions, t->dimensions + ndim,
                  0, NULL, delete_tensor, handle, getpid()};
    int64_t stride = 1;
    for (int i = ndim - 1; i >= 0; i--) {
        t->shape[i] = shape[i];
        t->strides[i] = stride;
        stride *= shape[i];
    }
    return t;
}

// The library is not linked to Python, so that one build serves every version. It is handed these two functions.
static int (*capsule_is_valid)(void *, const char *);
static void *(*capsule_pointer)(void *, const char *);

void pf_use_capsules(void *is_valid, void *pointer) {
    capsule_is_valid = is_valid;
    capsule_pointer = pointer;
}

// A consumer renames the capsule that it takes; one that still has its name was never taken.
void pf_drop_capsule(void *capsule) {
    if (capsule_is_valid(capsule, "dltensor")) delete_tensor(capsule_pointer(capsule, "dltensor"));
}

// A capsule keeps the pointer to its name, which must outlive the Python module.
const char *pf_capsule_name(void) { return "dltensor"; }
