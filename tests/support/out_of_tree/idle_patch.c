// A live patch that only adds a line to /proc/version.

#include <linux/livepatch.h>
#include <linux/module.h>
#include <linux/seq_file.h>

// The kernel does not export its banner. A patch reaches such a symbol by a relocation of a kind
// of its own, into which the build turns the one in this section.
const char *banner(void);
asm(".pushsection rela.vmlinux.text, \"ax\"\n"
    ".type banner, @function\n"
    "banner: lea linux_banner(%rip), %rax; ret; int3\n"
    ".size banner, . - banner\n"
    ".popsection");

static int idle_version(struct seq_file *file, void *unused) {
  seq_printf(file, "%sthe answer is %d\n", banner(), ANSWER);
  return 0;
}

static struct klp_func functions[] = {{.old_name = "version_proc_show", .new_func = idle_version},
                                      {}};
static struct klp_object objects[] = {{.funcs = functions}, {}};
static struct klp_patch patch = {.mod = THIS_MODULE, .objs = objects};

static int start(void) { return klp_enable_patch(&patch); }

static void stop(void) {}

module_init(start);
module_exit(stop);
MODULE_LICENSE("Dual BSD/GPL");
MODULE_INFO(livepatch, "Y");
