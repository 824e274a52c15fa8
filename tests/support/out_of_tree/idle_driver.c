// A module that does nothing, as a vendor's or a DKMS module stands beside the kernel's own.

#include <linux/module.h>

static int answer_get(char *buffer, const struct kernel_param *parameter) {
  return sprintf(buffer, "the answer is %d\n", ANSWER);
}

static const struct kernel_param_ops answer_ops = {.get = answer_get};
module_param_cb(answer, &answer_ops, NULL, 0444);

MODULE_LICENSE("Dual BSD/GPL");
