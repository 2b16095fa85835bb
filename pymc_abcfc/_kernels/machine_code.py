"""Compile LLVM text for this CPU, once: the result is kept in memory and on disk."""

import hashlib
import os
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
from platformdirs import user_cache_path

ENTRY_POINT = "kernel"
_DIGEST_SIZE = hashlib.sha256().digest_size
_LOCK = threading.Lock()


def cache_folder() -> Path:
    return Path(os.environ.get("PYMC_ABCFC_CACHE") or user_cache_path("pymc_abcfc"))


def entry_address(source: str) -> int:
    """Where the compiled function starts. It stays loaded for the life of the process."""
    with _LOCK:
        return _engine(source).get_function_address(ENTRY_POINT)


@cache
def _engine(source: str) -> llvm.ExecutionEngine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    machine = llvm.Target.from_default_triple().create_target_machine(
        cpu, features, reloc="pic", codemodel="small", jit=True
    )

    key = hashlib.sha256(f"{llvmlite.__version__} {machine.triple} {cpu} {features}".encode())
    key.update(source.encode())
    path = cache_folder() / f"{key.hexdigest()}.o"
    code = _read(path)
    if code is None:
        code = _compile(source, machine)
        _write(path, code)

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=True)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def _compile(source: str, machine: llvm.TargetMachine) -> bytes:
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # The loops are vectors already, and these passes would only lengthen the compilation.
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def _read(path: Path) -> bytes | None:
    """The stored code, unless it is missing, damaged or was written by another user."""
    try:
        with path.open("rb") as file:
            owner, stored = os.fstat(file.fileno()).st_uid, file.read()
    except OSError:
        return None
    digest, code = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
    is_ours = os.name != "posix" or owner == os.getuid()
    return code if is_ours and hashlib.sha256(code).digest() == digest else None


def _write(path: Path, code: bytes) -> None:
    with suppress(OSError):  # A read-only home costs a compilation, and nothing else.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(hashlib.sha256(code).digest() + code)
        os.replace(file.name, path)
