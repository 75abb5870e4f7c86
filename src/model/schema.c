/* The order of fields here is the file format: append only. */
#include "model/schema.h"

const FieldType size_id_type = {FIELD_U32, sizeof(SizeId)};
const FieldType buffer_id_type = {FIELD_U32, sizeof(uint32_t)};

#define U32 &u32_type
#define I64 &i64_type
#define TEXT &text_type
#define SIZE &size_id_type
#define BUFFER &buffer_id_type

/* clang-format off */

static const FieldType size_type = RECORD(PlanSize,
    FIELD(PlanSize, op, U32),
    FIELD(PlanSize, constant, I64),
    FIELD(PlanSize, a, U32),
    FIELD(PlanSize, b, U32),
    FIELD(PlanSize, c, U32),
    FIELD(PlanSize, name, TEXT));

static const FieldType buffer_type = RECORD(PlanBuffer,
    FIELD(PlanBuffer, kind, U32),
    FIELD(PlanBuffer, index, U32));

static const FieldType claim_type = RECORD(PlanClaim,
    FIELD(PlanClaim, buffer, BUFFER),
    FIELD(PlanClaim, bytes, SIZE),
    FIELD(PlanClaim, first_step, U32),
    FIELD(PlanClaim, last_step, U32));

static const FieldType operand_type = RECORD(PlanOperand,
    FIELD(PlanOperand, buffer, U32),
    FIELD(PlanOperand, dtype, U32),
    FIELD(PlanOperand, offset, SIZE),
    FIELD(PlanOperand, shape, LIST_OF(size_id_type)),
    FIELD(PlanOperand, strides, LIST_OF(size_id_type)),
    FIELD(PlanOperand, cut, U32),
    FIELD(PlanOperand, cut_axis, U32));

static const FieldType arg_port_type = RECORD(ArgPort,
    FIELD(ArgPort, kind, U32),
    FIELD(ArgPort, count, U32));

static const FieldType attribute_type = RECORD(PlanAttribute,
    FIELD(PlanAttribute, name, TEXT),
    FIELD(PlanAttribute, dtype, U32),
    FIELD(PlanAttribute, numbers, &bytes_type),
    FIELD(PlanAttribute, strings, LIST_OF(bytes_type)));

const FieldType custom_type = RECORD(PlanCustom,
    FIELD(PlanCustom, type, TEXT),
    FIELD(PlanCustom, inputs, LIST_OF(arg_port_type)),
    FIELD(PlanCustom, outputs, LIST_OF(arg_port_type)),
    FIELD(PlanCustom, attributes, LIST_OF(attribute_type)),
    FIELD(PlanCustom, handle, I64),
    FIELD(PlanCustom, refresh, U32),
    FIELD(PlanCustom, launch, U32));

const FieldType step_type = RECORD(PlanStep,
    FIELD(PlanStep, kind, U32),
    FIELD(PlanStep, kernel, U32),
    FIELD(PlanStep, args_format, TEXT),
    FIELD(PlanStep, inputs, LIST_OF(operand_type)),
    FIELD(PlanStep, outputs, LIST_OF(operand_type)),
    FIELD(PlanStep, params, LIST_OF(size_id_type)),
    FIELD(PlanStep, items, SIZE),
    FIELD(PlanStep, scratch_bytes, SIZE),
    FIELD(PlanStep, cost, SIZE),
    FIELD(PlanStep, members, LIST_OF(step_type)),
    FIELD(PlanStep, label, TEXT),
    FIELD(PlanStep, sources, LIST_OF(text_type)),
    FIELD(PlanStep, flops, SIZE),
    FIELD(PlanStep, slow_path, TEXT),
    FIELD(PlanStep, rows, SIZE),
    FIELD(PlanStep, slice_rows, SIZE),
    FIELD(PlanStep, custom, &custom_type));

static const FieldType check_type = RECORD(PlanCheck,
    FIELD(PlanCheck, condition, SIZE),
    FIELD(PlanCheck, message, TEXT),
    FIELD(PlanCheck, values, LIST_OF(size_id_type)));

static const FieldType read_type = RECORD(PlanRead,
    FIELD(PlanRead, variable, SIZE),
    FIELD(PlanRead, buffer, BUFFER),
    FIELD(PlanRead, offset, SIZE));

static const FieldType assignment_type = RECORD(PlanAssignment,
    FIELD(PlanAssignment, variable, SIZE),
    FIELD(PlanAssignment, value, SIZE));

const FieldType stage_type = RECORD(PlanStage,
    FIELD(PlanStage, checks, LIST_OF(check_type)),
    FIELD(PlanStage, claims, LIST_OF(claim_type)),
    FIELD(PlanStage, steps, LIST_OF(step_type)),
    FIELD(PlanStage, assignments, LIST_OF(assignment_type)),
    FIELD(PlanStage, reads, LIST_OF(read_type)),
    FIELD(PlanStage, condition, SIZE),
    FIELD(PlanStage, next, U32),
    FIELD(PlanStage, otherwise, U32));

static const FieldType port_type = RECORD(PlanPort,
    FIELD(PlanPort, name, TEXT),
    FIELD(PlanPort, onnx_type, TEXT),
    FIELD(PlanPort, part, TEXT),
    FIELD(PlanPort, dtype, U32),
    FIELD(PlanPort, shape, LIST_OF(size_id_type)),
    FIELD(PlanPort, dim_names, LIST_OF(text_type)),
    FIELD(PlanPort, buffer, BUFFER),
    FIELD(PlanPort, fixed, U32),
    FIELD(PlanPort, rank, LIST_OF(size_id_type)),
    FIELD(PlanPort, takes_any_byte, U32));

static const FieldType metadata_type = RECORD(Metadata,
    FIELD(Metadata, key, TEXT),
    FIELD(Metadata, value, TEXT));

static const FieldType state_type = RECORD(PlanState,
    FIELD(PlanState, initial, LIST_OF(size_id_type)),
    FIELD(PlanState, capacity, I64),
    FIELD(PlanState, axis, U32),
    FIELD(PlanState, stays, LIST_OF(size_id_type)));

const FieldType plan_type = RECORD(Plan,
    FIELD(Plan, sizes, LIST_OF(size_type)),
    FIELD(Plan, buffers, LIST_OF(buffer_type)),
    FIELD(Plan, inputs, LIST_OF(port_type)),
    FIELD(Plan, outputs, LIST_OF(port_type)),
    FIELD(Plan, stages, LIST_OF(stage_type)),
    FIELD(Plan, strings, LIST_OF(bytes_type)),
    FIELD(Plan, metadata, LIST_OF(metadata_type)),
    FIELD(Plan, states, LIST_OF(state_type)));

const FieldType variant_type = RECORD(StoredVariant,
    FIELD(StoredVariant, plan, &plan_type),
    FIELD(StoredVariant, target, TEXT),
    FIELD(StoredVariant, elf_machine, U32),
    FIELD(StoredVariant, features, I64),
    FIELD(StoredVariant, library, &bytes_type),
    FIELD(StoredVariant, kernels, &bytes_type));

/* clang-format on */
