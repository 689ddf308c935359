/* What convolution and pooling share: the order of the axes, and how windows move. */
#ifndef SHEAF_IMPORTERS_TENSORFLOW_OPS_WINDOWS_H
#define SHEAF_IMPORTERS_TENSORFLOW_OPS_WINDOWS_H

#include "importers/tensorflow/ops/ops.h"

/* The axes of Sheaf's images, which have their channels last. */
enum {
    HEIGHT = 1,
    CHANNEL = 3,
    IMAGE_RANK = 4
};

bool sheaf_tf_has_channels_first(tf_call *call);

/* Images from the node's `data_format` to Sheaf's, and back. */
sheaf_node *sheaf_tf_turn(tf_call *call, sheaf_node *images);
sheaf_node *sheaf_tf_turn_back(tf_call *call, sheaf_node *images);

/* Reads an attribute with `width` numbers for each of the four axes, and keeps those for the height
 * and the width. The others, and all if it is missing, must be `idle`. */
void sheaf_tf_read_spatial(tf_call *call, const char *name, size_t width, int64_t idle,
                           int64_t *out);

/* The literal operands of Sheaf's ops. Where the padding depends on a `?` it is none, and the
 * images must be framed instead: placed at `starts` in the shape of `frame`. */
typedef struct tf_sweep {
    sheaf_node *strides, *padding, *dilations;
    sheaf_node *starts, *frame; /* or NULL */
} tf_sweep;

/* `taps` has the height and the width of a window. */
tf_sweep sheaf_tf_sweep(tf_call *call, sheaf_node *images, sheaf_node *taps);

/* Each gives `images` as they are, if the sweep needs no frame. */
sheaf_node *sheaf_tf_frame(tf_call *call, const tf_sweep *sweep, sheaf_node *images, double filler);
sheaf_node *sheaf_tf_unframe(tf_call *call, const tf_sweep *sweep, sheaf_node *images,
                             sheaf_node *like);

#endif
