"""What is recorded of a program that uses the onnxruntime installed here."""

import sys
from importlib.metadata import version

import numpy as np
import onnx
import pytest

import registry
from registry.formats.onnx.building import build_model, node
from tests.helpers.graphs import save_text_model

LOAD = 'session = ort.InferenceSession("model.onnx")\n'


def fills(app, entry=0):
    return sorted(float(sample["x"].flat[0]) for sample in app.samples(entry))


def test_every_way_to_run_a_session_is_seen(app):
    app.record("""
        import threading
        session = ort.InferenceSession(path_or_bytes="model.onnx")
        value = ort.OrtValue.ortvalue_from_numpy
        session.run(output_names=None, input_feed={"x": x(1, 1)})
        session.run(None, {"x": [[2, 2, 2]]})
        session.run(None, {"x": value(x(1, 3))})
        session.run_with_ort_values(["y"], {"x": value(x(1, 4))})
        binding, held = session.io_binding(), x(1, 0)
        binding.bind_output("y")
        binding.bind_cpu_input("x", x(1, 5))
        session.run_with_iobinding(binding)
        binding.bind_ortvalue_input("x", value(x(1, 6)))
        session.run_with_iobinding(binding)
        binding.bind_input("x", "cpu", 0, np.float32, held.shape, held.ctypes.data)
        held += 7
        session.run_with_iobinding(binding)
        threading.Thread(target=session.run, args=(None, {"x": x(1, 8)})).start()
    """)
    (entry,) = app.entries
    assert (entry["path"], entry["baseline"]) == ("model.onnx", f"onnx=={version('onnxruntime')}")
    assert "options" not in entry
    assert (fills(app), app.said) == ([1, 2, 3, 4, 5, 6, 7, 8], "")


def test_inputs_are_saved_as_they_were_before_a_run_wrote_over_them(app):
    app.record(f"""
        {LOAD}
        binding, both = session.io_binding(), ort.OrtValue.ortvalue_from_numpy(x(1, 5))
        binding.bind_ortvalue_input("x", both)
        binding.bind_ortvalue_output("y", both)
        session.run_with_iobinding(binding)
        assert both.numpy()[0, 0] == -5
    """)
    assert fills(app) == [5]


def test_inputs_that_the_backend_refuses_are_not_kept_and_its_error_is_unchanged(app):
    app.record(f"""
        {LOAD}
        try:
            session.run(None, {{"x": x(1, 9), "other": x(1)}})
        except ort.capi.onnxruntime_pybind11_state.InvalidArgument:
            session.run(None, {{"x": x(1, 2)}})
    """)
    assert fills(app) == [2]


def test_child_processes_are_seen_however_they_start_and_end(app):
    app.record("""
        import multiprocessing, subprocess
        def work(fill):
            ort.InferenceSession("model.onnx").run(None, {"x": x(1, fill)})
            os._exit(0)
        if sys.argv[1:]:
            work(9)
        elif __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=work, args=(8,))
            child.start()
            subprocess.run([sys.executable, "app.py", "child"], check=True)
            child.join()
    """)
    assert (len(app.entries), fills(app)) == (1, [8, 9])


def test_each_way_to_set_up_a_model_is_an_entry_with_its_own_options(app):
    app.record("""
        everything = ort.get_available_providers()
        ort.InferenceSession("model.onnx", providers=everything).run(None, {"x": x(1)})
        settings = ort.SessionOptions()
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        settings.intra_op_num_threads = 1
        settings.add_session_config_entry("session.disable_prepacking", "1")
        settings.add_session_config_entry("ep.context_file_path", "/home/someone/private")
        settings.add_session_config_entry("service.api_key", "hunter2hunter2")
        settings.add_free_dimension_override_by_name("batch", 2)
        providers = [("CPUExecutionProvider", {"some_key": 1})]
        session = ort.InferenceSession("model.onnx", settings, providers, disabled_optimizers={"A"})
        session.run(None, {"x": x(2, 2)})
    """)
    plain, tuned = app.entries
    assert "options" not in plain
    assert tuned["options"] == {
        "optimization": "basic",
        "disabled_optimizers": "A",
        "threads": 1,
        "config.session.disable_prepacking": "1",
        "dimensions.batch": "2",
        "provider_options.CPUExecutionProvider.some_key": "1",
    }
    assert (fills(app, 0), fills(app, 1)) == ([1], [2])
    assert "config.service.api_key looks like a secret" in app.said
    assert "hunter2" not in app.said


def test_a_model_given_as_bytes_is_found_in_the_project_or_else_saved(app):
    app.record("""
        data = open("model.onnx", "rb").read()
        for model in (data, data.replace(b"Neg", b"Abs")):
            ort.InferenceSession(model).run(None, {"x": x(1)})
    """)
    found, saved = (entry["path"] for entry in app.entries)
    assert found == "model.onnx"
    assert saved.startswith("registry-samples/")
    assert onnx.load(saved).graph.node[0].op_type == "Abs"


def test_a_model_in_a_temporary_folder_outlives_it_with_its_side_file(app):
    signature, weights = ("float32", ["batch", 3]), {"w": np.float32([1, 2, 3])}
    model = build_model([node("Add", "x w", "y")], {"x": signature}, {"y": signature}, weights)
    (app.folder / "source").mkdir()
    options = {"save_as_external_data": True, "location": "net.onnx_data", "size_threshold": 0}
    onnx.save(onnx.load_from_string(model), "source/net.onnx", **options)
    app.record("""
        import shutil, tempfile
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree("source", folder, dirs_exist_ok=True)
            session = ort.InferenceSession(os.path.join(folder, "net.onnx"))
        session.run(None, {"x": x(1)})
    """)
    (weight,) = onnx.load(app.entries[0]["path"]).graph.initializer
    assert onnx.numpy_helper.to_array(weight).tolist() == [1, 2, 3]


def test_a_model_that_changes_after_it_was_loaded_is_left_out(app):
    recording = app.record(LOAD + 'open("model.onnx", "ab").write(b"\\x12\\x00")')
    assert recording.models == []
    assert "model.onnx: it was changed or removed after the program loaded it" in app.said


def test_a_model_that_is_never_run_gets_generated_inputs(app):
    app.record(LOAD)
    assert "inputs" not in app.entries[0]


def test_a_trial_load_of_a_model_that_is_then_run_adds_nothing(app):
    trial = 'ort.InferenceSession("model.onnx", disabled_optimizers={"A"})\n'
    app.record(trial + LOAD + 'session.run(None, {"x": x(1)})')
    assert ["options" in entry for entry in app.entries] == [False]


def test_text_inputs_are_kept_without_a_pickle(app):
    graph = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g (string[n] file) => (string[n] y)'
        "{ y = Identity(file) }"
    )
    onnx.save(graph, "model.onnx")
    app.record(LOAD + 'session.run(None, {"file": np.array(["a", "\\u00e9"], object)})')
    assert app.samples()[0]["file"].tolist() == ["a", "\u00e9"]


def test_bfloat16_inputs_are_kept_as_their_values(app):
    graph = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g (bfloat16[n] x) => (float[n] y)'
        "{ y = Cast<to = 1>(x) }"
    )
    onnx.save(graph, "model.onnx")
    app.record(f"""
        {LOAD}
        value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([0x3FC0, 0xC040]), 16)
        session.run_with_ort_values(["y"], {{"x": value}})
    """)
    assert app.samples()[0]["x"].tolist() == [1.5, -3]


def test_a_decoders_first_and_late_steps_are_kept(app):
    app.record(LOAD + 'for step in range(300): session.run(None, {"x": x(step)})', samples=4)
    lengths = [len(sample["x"]) for sample in app.samples()]
    assert (len(lengths), lengths[0], lengths[-1]) == (4, 0, 256)


def test_a_rare_large_value_is_kept_among_many_runs_of_one_shape(app):
    app.record(f"""
        {LOAD}
        for step in range(1000):
            session.run(None, {{"x": x(1, 3e9 if step == 777 else step % 100)}})
    """)
    assert len(fills(app)) == 8
    assert fills(app)[-1] == 3e9


@pytest.mark.parametrize(("rows", "kept"), [(30_000, 2), (100_000, 0)])
def test_the_samples_stay_within_the_size(app, rows, kept):
    code = LOAD + f'for fill in range(20): session.run(None, {{"x": x({rows}, fill)}})'
    (model,) = app.record(code, max_size=1).models
    assert model.samples == kept
    assert ("larger than --max-size" in app.said) == (not kept)


def test_a_check_sets_up_its_session_as_the_program_did(app):
    app.record("""
        settings = ort.SessionOptions()
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_LAYOUT
        settings.execution_mode = ort.ExecutionMode.ORT_PARALLEL
        settings.execution_order = ort.ExecutionOrder.PRIORITY_BASED
        settings.inter_op_num_threads = 2
        settings.enable_mem_reuse = settings.enable_mem_pattern = False
        settings.enable_cpu_mem_arena, settings.use_deterministic_compute = False, True
        settings.add_free_dimension_override_by_name("batch", 5)
        settings.add_free_dimension_override_by_denotation("DATA_CHANNEL", 3)
        ort.InferenceSession("model.onnx", settings).run(None, {"x": x(5)})
    """)
    options = app.entries[0]["options"]
    assert (app.said, options["dimensions.denotation:DATA_CHANNEL"]) == ("", "3")
    session = registry.load_backend("onnx", **options).load(
        registry.load_model("model.onnx", "onnx")
    )
    used = session.get_session_options()
    assert session.get_inputs()[0].shape == [5, 3]
    names = [used.graph_optimization_level, used.execution_mode, used.execution_order]
    assert [x.name for x in names] == ["ORT_ENABLE_LAYOUT", "ORT_PARALLEL", "PRIORITY_BASED"]
    assert not any([used.enable_mem_reuse, used.enable_mem_pattern, used.enable_cpu_mem_arena])
    assert (used.use_deterministic_compute, used.inter_op_num_threads) == (True, 2)


def test_fixed_dimensions_reach_generated_inputs_and_not_the_sampling_cases(app):
    noisy = "(float[batch,3] x) => (float[batch,3] y) { n = RandomUniformLike(x) y = Add(x, n) }"
    save_text_model("model.onnx", noisy)
    app.record("""
        settings = ort.SessionOptions()
        settings.add_free_dimension_override_by_name("batch", 5)
        settings.add_free_dimension_override_by_name("of_another_model", 7)
        ort.InferenceSession("model.onnx", settings)
    """)
    assert app.entries[0]["shape"] == {"batch": 5, "x": [5, 3]}
    report = registry.check_model(settings=registry.Settings(python=sys.executable))
    assert [result.verdict for result in report.results] == ["pass"]


def test_what_a_check_cannot_repeat_is_named_and_secrets_are_left_out(app):
    app.record("""
        settings, weights = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(x(1))
        settings.add_initializer("w", weights)
        settings.add_session_config_entry("azure.auth_key", "hunter2hunter2")
        providers = [("CPUExecutionProvider", {"profile_min_shapes": "x:1x3"})]
        ort.InferenceSession("model.onnx", settings, providers).run(None, {"x": x(1)})
    """)
    kept = {"provider_options.CPUExecutionProvider.profile_min_shapes": "x:1x3"}
    assert app.entries[0]["options"] == kept
    assert "it will be checked without the weights that the program supplies" in app.said


def test_settings_that_were_run_are_listed_even_if_no_input_could_be_saved(app):
    program = """
        ort.InferenceSession("model.onnx").run(None, {"x": x(1)})
        settings = ort.SessionOptions()
        settings.intra_op_num_threads = 1
        ort.InferenceSession("model.onnx", settings).run(None, {"x": x(1000)})
    """
    app.record(program, max_size=0.001)
    assert [entry.get("options") for entry in app.entries] == [None, {"threads": 1}]


def test_inputs_that_ran_but_do_not_fit_the_file_are_counted(app):
    scalar = ("float32", [])
    model = build_model([node("Neg", "x", "y")], {"x": scalar}, {"y": scalar})
    (app.folder / "model.onnx").write_bytes(model)
    app.record("""
        session = ort.InferenceSession("model.onnx")
        session.run(None, {"x": np.ones((), "f")})
        session.run(None, {"x": x(2)})  # onnxruntime takes any shape for a scalar.
    """)
    assert len(app.samples()) == 1
    assert "left out 1 sample that the program ran" in app.said


@pytest.mark.skipif(sys.platform == "win32", reason="it needs links")
def test_a_path_that_leads_out_of_a_link_names_the_file_that_was_loaded(app):
    (app.folder / "release/code").mkdir(parents=True)
    (app.folder / "current").symlink_to("release/code")
    (app.folder / "release/model.onnx").write_bytes((app.folder / "model.onnx").read_bytes())
    app.record('ort.InferenceSession("current/../model.onnx").run(None, {"x": x(1)})')
    assert app.entries[0]["path"] == "release/model.onnx"
