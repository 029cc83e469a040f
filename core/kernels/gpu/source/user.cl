// What a user's kernel has besides common.cl: any tensor's elements as T. gpu/user_kernel.cpp defines the rest.

#define LOAD(tensor, i) LOAD_##tensor(i)
#define STORE(tensor, i, value) STORE_##tensor(i, value)
