/* Answer each observation in the file `in` with an action, a coverage and a count of instructions.
 * On the emulated board, files go through semihosting. On the host, the count is 0. */
#include <stdint.h>
#include <stdio.h>

#include "policy.h"

#ifdef __ARM_ARCH_7EM__
#define REGISTER(address) (*(volatile uint32_t *)(address))
#define CLOCK REGISTER(0xE000E018) /* SysTick, which counts down through 24 bits */
void _start(void);

static void reset(void)
{
    REGISTER(0xE000ED88) |= 0xF << 20; /* the FPU on */
    REGISTER(0xE000E014) = 0xFFFFFF;
    REGISTER(0xE000E010) = 5; /* SysTick on, at the processor's clock */
    _start();
}

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))0x20400000, reset};
#else
#define CLOCK 0u
#endif

int main(void)
{
    FILE *in = fopen("in", "rb"), *out = fopen("out", "wb");
    float observation[POLICY_OBSERVATION_SIZE], action[POLICY_ACTION_SIZE];
    while (fread(observation, sizeof observation, 1, in)) {
        const uint32_t start = CLOCK;
        const float coverage = policy_act(observation, NULL, action);
        const uint32_t ticks = (start - CLOCK) & 0xFFFFFF;
        const float rest[] = {coverage, (float)ticks * 40 / 64}; /* ns a tick, ns an instruction */
        fwrite(action, sizeof action, 1, out);
        fwrite(rest, sizeof rest, 1, out);
    }
    return fclose(in) | fclose(out);
}
