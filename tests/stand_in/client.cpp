// A program for ONNX Runtime's C++ interface. It prints what it sees, so that two libraries can be
// compared. Its argument is a folder with the models of test_real_header.py.
#include <onnxruntime_cxx_api.h>

#include <cstdio>
#include <fstream>
#include <future>
#include <iterator>
#include <string>
#include <thread>
#include <vector>

namespace {

Ort::AllocatorWithDefaultOptions &allocator() {
    static Ort::AllocatorWithDefaultOptions instance;
    return instance;
}

template <typename T> Ort::Value view(std::vector<T> &data, std::vector<int64_t> shape) {
    auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    return Ort::Value::CreateTensor<T>(memory, data.data(), data.size(), shape.data(), shape.size());
}

double sum(const Ort::Value &tensor) {
    double total = 0;
    for (size_t i = 0; i < tensor.GetTensorTypeAndShapeInfo().GetElementCount(); i++)
        total += tensor.GetTensorData<float>()[i];
    return total;
}

template <typename Action> void print_code(const char *label, Action action) {
    try {
        action();
        std::printf("%s: no error\n", label);
    } catch (const Ort::Exception &error) {
        std::printf("%s: code %d\n", label, error.GetOrtErrorCode());
    }
}

void describe(Ort::Session &session) {
    auto type = session.GetInputTypeInfo(0);
    auto tensor = type.GetTensorTypeAndShapeInfo();
    std::printf("%s: type %d, [%s, %ld]; %zu outputs\n", session.GetInputNames()[0].c_str(),
                tensor.GetElementType(), tensor.GetSymbolicDimensions()[0], tensor.GetShape()[1],
                session.GetOutputCount());
    auto metadata = session.GetModelMetadata();
    for (auto &key : metadata.GetCustomMetadataMapKeysAllocated(allocator()))
        std::printf("%s = %s\n", key.get(),
                    metadata.LookupCustomMetadataMapAllocated(key.get(), allocator()).get());
}

// Every third run replaces the default, so threads also meet in a compilation.
double run_many(Ort::Session &session, int thread) {
    const char *inputs[] = {"x", "w"}, *outputs[] = {"z", "y"};
    double total = 0;
    for (int i = 0; i < 200; i++) {
        int64_t rows = 1 + (i * 997 + thread) % 5000;
        std::vector<float> x(rows * 3, float(thread + 1)), w{float(i)};
        Ort::Value values[] = {view(x, {rows, 3}), view(w, {1})};
        auto results = session.Run(Ort::RunOptions{}, inputs, values, i % 3 ? 1 : 2, outputs, 2);
        total += sum(results[0]) + 10 * sum(results[1]);
    }
    return total;
}

void run_from_threads(Ort::Session &session) {
    std::vector<std::future<double>> threads;
    for (int thread = 0; thread < 8; thread++)
        threads.push_back(std::async(std::launch::async, run_many, std::ref(session), thread));
    for (auto &thread : threads)
        std::printf("thread: %.0f\n", thread.get());
}

void run_bound(Ort::Session &session) {
    std::vector<float> x{1, 2, 3}, y(3);
    Ort::IoBinding binding(session);
    binding.BindInput("x", view(x, {1, 3}));
    binding.BindOutput("y", view(y, {1, 3}));
    binding.BindOutput("z", allocator().GetInfo());
    session.Run(Ort::RunOptions{nullptr}, binding);
    std::printf("bound: %g, %s %g\n", y[2], binding.GetOutputNames()[1].c_str(),
                sum(binding.GetOutputValues()[1]));
}

void run_wrongly(Ort::Session &session) {
    std::vector<float> floats(6);
    std::vector<int64_t> integers(6);
    auto attempt = [&](const char *label, const char *input, Ort::Value value, const char *output) {
        print_code(label, [&] { session.Run(Ort::RunOptions{}, &input, &value, 1, &output, 1); });
    };
    attempt("input name", "ex", view(floats, {2, 3}), "y");
    attempt("output name", "x", view(floats, {2, 3}), "why");
    attempt("type", "x", view(integers, {2, 3}), "y");
    attempt("shape", "x", view(floats, {3, 2}), "y");
    attempt("null", "x", Ort::Value{nullptr}, "y");
    print_code("short buffer", [&] { view(floats, {3, 3}); });
}

void run_containers(Ort::Session session) {
    const char *inputs[] = {"words", "rows"}, *outputs[] = {"turned", "maps", "longer"};
    const char *words[] = {"one", "", "three"};
    int64_t count = 3;
    std::vector<float> row{1, 2, 3};
    std::vector<Ort::Value> rows, values;
    rows.push_back(view(row, {1, 3}));
    values.push_back(Ort::Value::CreateTensor(allocator(), &count, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING));
    values[0].FillStringTensor(words, 3);
    values.push_back(Ort::Value::CreateSequence(rows));
    auto results = session.Run(Ort::RunOptions{}, inputs, values.data(), 2, outputs, 3);
    auto map = results[1].GetValue(0, allocator());
    std::printf("containers: %s, %s %g, %zu\n", results[0].GetStringTensorElement(5).c_str(),
                map.GetValue(0, allocator()).GetStringTensorElement(0).c_str(),
                map.GetValue(1, allocator()).GetTensorData<float>()[0], results[2].GetCount());
}

void cancel(Ort::Session session) {
    const char *inputs[] = {"count", "x"}, *output = "y";
    std::vector<int64_t> count{int64_t(1) << 62};
    std::vector<float> x{1};
    Ort::Value values[] = {view(count, {}), view(x, {1})}, result{nullptr};
    Ort::RunOptions options;
    std::promise<int> code;
    auto report = [](void *user, OrtValue **, size_t, OrtStatusPtr status) {
        static_cast<std::promise<int> *>(user)->set_value(Ort::Status(status).GetErrorCode());
    };
    session.RunAsync(options, inputs, values, 2, &output, &result, 1, report, &code);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    options.SetTerminate();
    std::printf("cancelled: code %d\n", code.get_future().get());
}

Ort::Session from_memory(Ort::Env &environment, const std::string &path, Ort::SessionOptions &options) {
    std::ifstream file(path, std::ios::binary);
    std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
    return Ort::Session(environment, bytes.data(), bytes.size(), options);
}

} // namespace

int main(int, char **arguments) {
    std::string folder = std::string(arguments[1]) + "/";
    Ort::Env environment(ORT_LOGGING_LEVEL_FATAL, "client");
    environment.DisableTelemetryEvents();
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(2).DisableMemPattern().AddConfigEntry("any", "thing");
    auto open = [&](const char *name) {
        return Ort::Session(environment, (folder + name).c_str(), options.Clone());
    };
    std::printf("%s\n", Ort::GetBuildInfoString().substr(0, 5).c_str());
    Ort::Session session = from_memory(environment, folder + "two_outputs.onnx", options);
    describe(session);
    run_from_threads(session);
    run_bound(session);
    run_wrongly(session);
    run_containers(open("containers.onnx"));
    cancel(open("loop.onnx"));
    print_code("no file", [&] { open("none.onnx"); });
}
