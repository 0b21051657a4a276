// A library whose functions fail or block, each a few frames deep.

#include <alloca.h>
#include <string.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static volatile size_t result;
static const char *volatile nothing;

namespace codec {
struct Reader {
    KEPT size_t measure(const char *text) { return strlen(text) + 1; }
};
}

static KEPT void read_header() { result = codec::Reader().measure(nothing); }

// Its frame has a size that only its frame pointer tells, and holds the return addresses of earlier calls.
static KEPT void wait_with_room(size_t bytes) {
    char *room = static_cast<char *>(alloca(bytes));
    result = read(0, room, bytes);
}

static KEPT void warm_up(int depth) {
    if (depth > 0) warm_up(depth - 1);
    result = depth;
}

extern "C" {
void parse(void (*)()) { read_header(); result = 0; }
void call_back(void (*function)()) { function(); result = 0; }
void wait_for_input(void (*)()) { warm_up(100); wait_with_room(512); result = 0; }
}
