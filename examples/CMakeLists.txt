set(debian_data /usr/share/datasets/fashion-mnist)
find_path(SUBGRAD_FASHION_MNIST NAMES t10k-labels-idx1-ubyte.gz t10k-labels-idx1-ubyte
          PATHS ${debian_data} ${PROJECT_SOURCE_DIR}/build/data/fashion-mnist NO_DEFAULT_PATH
          DOC "The folder with the four Fashion-MNIST files")

add_executable(maxout maxout.cpp)
subgrad_warnings(maxout)
target_link_libraries(maxout PRIVATE subgrad::subgrad CLI11::CLI11)
target_compile_definitions(maxout PRIVATE
                           DEFAULT_DATA="$<IF:$<BOOL:${SUBGRAD_FASHION_MNIST}>,${SUBGRAD_FASHION_MNIST},${debian_data}>")
