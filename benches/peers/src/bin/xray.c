// The functions that XRay instruments. Stable Rust cannot emit its patch points.

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// The runtime's headers are C++.
enum { REGISTERED = 0, PATCHED = 1, INITIALIZED = 2, FLUSHED = 2, FINALIZED = 4 };
int __xray_log_select_mode(const char *mode);
int __xray_log_init_mode(const char *mode, const char *options);
int __xray_patch(void);
int __xray_log_finalize(void);
int __xray_log_flushLog(void);

__attribute__((xray_never_instrument)) bool start_recording(const char *options) {
    return __xray_log_select_mode("xray-fdr") == REGISTERED &&
           __xray_log_init_mode("xray-fdr", options) == INITIALIZED && __xray_patch() == PATCHED;
}

__attribute__((xray_never_instrument)) bool save_recording(void) {
    return __xray_log_finalize() == FINALIZED && __xray_log_flushLog() == FLUSHED;
}

__attribute__((xray_always_instrument)) uint64_t call(uint64_t id) {
    return id;
}

// XRay logs at most a function's first argument, so the three go in a custom event.
__attribute__((xray_always_instrument)) uint64_t call_with_arguments(uint64_t id, uint64_t size, const char *key,
                                                                     size_t length) {
    struct {
        uint64_t id, size;
        char key[16];
    } arguments = {id, size, {0}};
    memcpy(arguments.key, key, length < sizeof arguments.key ? length : sizeof arguments.key);
    __xray_customevent((const char *)&arguments, sizeof arguments);
    return id;
}
