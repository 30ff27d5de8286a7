/* The yardstick: a 64 x 64 float network with ReLU, in plain C. Its weights come before this text. */
static void layer(const float *weights, const float *x, int n_in, float *y, int n_out, int relu)
{
    for (int o = 0; o < n_out; o++) {
        const float *row = weights + o * (n_in + 1);
        float sum = row[n_in];
        for (int i = 0; i < n_in; i++) sum += row[i] * x[i];
        y[o] = relu && sum < 0 ? 0 : sum;
    }
}

float policy_act(const float *observation, const unsigned char *mask, float *action)
{
    float one[64], two[64], out[OUTPUTS];
    (void)mask;
    layer(first, observation, INPUTS, one, 64, 1);
    layer(second, one, 64, two, 64, 1);
    layer(third, two, 64, out, OUTPUTS, 0);
    action[0] = out[0];
    for (int o = 1; o < OUTPUTS; o++) action[0] = out[o] > action[0] ? out[o] : action[0];
    return 1;
}
