# What each preset changes. The defaults in the code are the published sizes and rates.

paper:
  dataset: shapenet
  checkpoint_seconds: 600
  few_shot: {classes: 10}  # each takes 36 jobs
  method_settings:
    gin-no-depth: {resnet: &imagenet {pretrained: timm/resnet18.tv_in1k}}
    <<: &sizes_by_task
      voxels128/ifnet: &deep_ifnet
        encoder: &deep {levels: [[16], [32, 32], [64, 64], [128, 128], [128, 128]]}
        displacement: 0.0722
        decoder: [256, 256, 256]
      points300/ifnet: *deep_ifnet
      points3000/ifnet: *deep_ifnet
      voxels128/curriculum: {encoder: *deep}
      points300/curriculum: {encoder: *deep}
      points3000/curriculum: {encoder: *deep}
      points300/onet: {decoder: {code: 512}}
      points3000/onet: {decoder: {code: 512}}
    voxels32/onet: {queries: {cube: 1024}}
    voxels32/convonet: {queries: {cube: 1024}}
    voxels128/convonet: {queries: {cube: 1024}}
    points300/convonet: {schedule: {batch_size: 32}}
    points3000/convonet: {schedule: {batch_size: 32}}

smoke:
  dataset: synthetic
  scenes: furnished
  prepare_scenes: {furnished: 3, longest_side: 96}
  single_scenes: 1
  cluster: {memory_mb: 1500, network_memory_mb: 2000, cores_per_gpu: 2, training_minutes: 10, seconds_per_shape: 0.2}
  lpips: false
  prepare: {truth_resolution: 48, surface_samples: 2000, queries: 512, views: 6, image_size: 32}
  training: {augment: true, validations: 1, validation_views: 8}
  meshing: {resolution: 32, coarse: 16, voxels: 32, points: 16}
  few_shot: {classes: 2, shots: [1]}
  method_settings:
    sketch:
      resnet: &tiny {widths: [16, 16, 16, 16], blocks: 1, pretrained: null}
      decoders: shared
      schedule: &brief
        {steps: 40, batch_size: 4, optimiser: muon, learning_rate: 0.01, final_rate: 0.1, warm_up: 0.1}
    genre:
      {sphere: 16, resnet: *tiny, widths: [8, 16], bottleneck: 16, bottleneck_skip: false,
       first_kernel: 4, up_kernel: 4, shell: 0, shell_weight: 0, surface_points: 2000,
       inpainting: {<<: *brief, steps: 10}, refinement: *brief}
    marrnet:
      {resnet: *tiny, code: 16, decoder: [16, 8], surface_points: 2000,
       true_sketches: {steps: 0}, predicted_sketches: *brief}
    onet:
      resnet: *tiny
      decoder: &tiny_decoder {code: 16, width: 32, blocks: 1}
      queries: &few {near: 64, wide: 128, cube: 0, ball: 64}
      schedule: *brief
    disn:
      vgg: {widths: [8, 8, 16, 16, 16], convolutions: [1, 1, 1, 1, 1], batch_norm: true, pretrained: null}
      input_size: null
      head: []
      code: 16
      point_widths: [16]
      joined_widths: [32]
      queries: *few
      schedule: {<<: *brief, weight_decay: 1.0e-5, decay_biases: true}
    sdfnet: {resnet: *tiny, decoder: *tiny_decoder, queries: *few, predicted_sketches: *brief}
    gin:
      grid: 16
      stride: 2
      levels: [[16], [16]]
      displacement: 0
      decoder: [32]
      ray_features: true
      queries: *few
      shape: *brief
      joint: {<<: *brief, steps: 10, learning_rate: 0.002}
    gin-no-depth: {resnet: *tiny, without_depth: *brief}
    gin-no-pamsf: {global_decoder: *tiny_decoder}
    gin-few-shot: {schedule: {<<: *brief, steps: 6, learning_rate: 0.002}}
    onet-3d:
      voxel_widths: [4, 8, 16, 16, 16]
      point_width: 16
      point_blocks: 2
      decoder: *tiny_decoder
      <<: &brief_completion {queries: {near: 64, wide: 128, cube: 64}, schedule: *brief}
    convonet:
      {<<: *brief_completion, channels: 8, plane: 16, unet: [8, 16], point_blocks: 2,
       largest_grid: 16, decoder_width: 16, decoder_blocks: 1}
    ifnet: &tiny_ifnet
      <<: *brief_completion
      encoder: &tiny_pyramid
        {levels: [[16], [16]], stride: 2, largest_grid: 16, point_grid: 16, soft_points: true}
      decoder: [32]
    ifnet-published: {<<: *tiny_ifnet, schedule: {steps: 40, batch_size: 4, learning_rate: 0.002}}
    curriculum:
      {<<: *brief_completion, encoder: *tiny_pyramid, displacement: 0, width: 16, heads: 2,
       hidden: 16, mlp: [32]}
    xnerf:
      <<: &helped {degree: 0, perceptual_weight: 0, head_start: true, fill_holes: true}
      voxel: 0.03
      widths: [8, 8, 16]
      first_kernel: 3
      keep_opacity: 0.01
      keep_within: 0.03
      fuse_views: true
      batch_statistics: false
      sampling: {side: 16, spacing: 3, cell: 0.015, turn_chance: 0, leave_out_chance: 1, crop_margin: 0.1}
      schedule: {<<: *brief, steps: 10, batch_size: 2, tenths_at: []}
    dvgo: {<<: *helped, voxel: 0.03, within: 0.03, sampling: {spacing: 3}, schedule: {steps: 10, batch_size: 6}}

# Steps are set so that every row costs about the same on a CPU, the sketch network included.
quick:
  cluster: {memory_mb: 2000, network_memory_mb: 4000, training_minutes: 60, seconds_per_shape: 2}
  prepare: {truth_resolution: 160, surface_samples: 30000, queries: 8192, views: 48, image_size: 64}
  training: {augment: true, validations: 3, validation_views: 152}
  meshing: {resolution: 128, coarse: 32, voxels: 128, points: 64}
  few_shot: {classes: 3}
  method_settings:
    sketch:
      resnet: &narrow {widths: [16, 32, 64, 96], blocks: 1, pretrained: null}
      decoders: shared
      schedule:
        <<: &short
          optimiser: muon
          learning_rate: 0.008
          final_rate: 0.02
          warm_up: 0.05
          betas: [0.9, 0.99]
          weight_decay: 0.1
        steps: 3300
        batch_size: 24
        learning_rate: 0.01
    genre:
      sphere: 32
      resnet: {widths: [16, 16, 32, 32], blocks: 1, pretrained: null}
      widths: [8, 16, 32]
      bottleneck: 48
      bottleneck_skip: false
      first_kernel: 4
      up_kernel: 4
      shell: 1
      shell_weight: 3
      surface_points: 6144
      inpainting: {<<: *short, steps: 300, batch_size: 16}
      refinement: {<<: *short, steps: 680, batch_size: 8, learning_rate: 0.01}
    marrnet:
      resnet: *narrow
      code: 96
      decoder: [32, 16, 4]
      surface_points: 3072
      true_sketches: {<<: *short, steps: 0, batch_size: 8}
      predicted_sketches: {<<: *short, steps: 450, batch_size: 24, learning_rate: 0.012}
    onet:
      resnet: *narrow
      decoder: &narrow_decoder {code: 96, width: 64, blocks: 2}
      queries: {near: 32, wide: 160, cube: 32, ball: 32}
      schedule: {<<: *short, steps: 5000, batch_size: 24}
    disn:
      vgg: {widths: [8, 16, 48, 64, 96], convolutions: [1, 1, 2, 2, 2], batch_norm: true, pretrained: null}
      input_size: null
      head: []
      code: 96
      point_widths: [32]
      joined_widths: [64, 48]
      queries: &spread {near: 16, wide: 128, cube: 64, ball: 48}
      distance_limit: 0.25
      schedule: {<<: *short, steps: 4300, batch_size: 16, decay_biases: true}
    sdfnet:
      resnet: *narrow
      decoder: *narrow_decoder
      queries: *spread
      distance_limit: 0.25
      predicted_sketches: {<<: *short, steps: 1350, batch_size: 16}
    gin:
      grid: 32
      stride: 2
      levels: [[16], [32], [48]]
      displacement: 0
      decoder: [64, 64]
      ray_features: true
      queries: {near: 384, wide: 512, ball: 128}
      shape: {<<: *short, steps: 200, batch_size: 4, final_rate: 0.5, weight_decay: 0}
      joint: {<<: *short, steps: 560, batch_size: 6, learning_rate: 0.004, weight_decay: 0}
      sketch_rate: 0.2
      depth_weight: 2
    gin-few-shot:
      schedule: {<<: *short, steps: 90, batch_size: 6, learning_rate: 0.002, weight_decay: 0}
    gin-no-depth:
      resnet: *narrow
      without_depth: {<<: *short, steps: 2400, batch_size: 6}
    gin-no-pamsf:
      global_decoder: *narrow_decoder
      queries: {near: 96, wide: 288, cube: 64, ball: 64}
      joint: {steps: 660}
    ifnet-published:
      queries: {near: 1024, wide: 1024}
      schedule: {steps: 640, batch_size: 4}

    # Voxels and points. A method's own entry is for 32³; the rows of a task cost about the same.
    curriculum:
      encoder: &pyramid {levels: [[16], [32]], stride: 2, largest_grid: 32, point_grid: 32, soft_points: true}
      displacement: 0
      width: 32
      heads: 4
      hidden: 64
      mlp: [96, 64, 64]
      queries: &close {near: 320, wide: 160, cube: 32}
      schedule: &seconds {<<: *short, steps: 1200, batch_size: 3, learning_rate: 0.02, weight_decay: 0.15}
    voxels32/curriculum-mlp: {schedule: {steps: 1600}}
    voxels128/curriculum:
      queries: &closest {near: 768, wide: 192, cube: 64}
      schedule: &undecayed {steps: 750, batch_size: 2, learning_rate: 0.016, weight_decay: 0}
    points300/curriculum: &few_points
      encoder: {levels: [[16], [32], [32]]}
      displacement: 0.12
      queries: {near: 96, wide: 160, cube: 64}
      schedule: &decayed {steps: 1800, batch_size: 4, learning_rate: 0.02, weight_decay: 0.1}
    points3000/curriculum:
      encoder: {levels: [[16], [24], [32, 32]], point_grid: 64}
      queries: &around {near: 256, wide: 192, cube: 64}
      schedule: {<<: *decayed, batch_size: 3}
    ifnet:
      encoder: *pyramid
      displacement: 0.0625
      displace_features: false
      decoder: [96, 64, 64]
      queries: *close
      schedule: {<<: *seconds, steps: 1800}
    voxels128/ifnet: {displacement: 0.016, queries: *closest, schedule: {<<: *undecayed, steps: 1080}}
    points300/ifnet: {<<: *few_points, displace_features: true, schedule: {<<: *decayed, steps: 2300}}
    points3000/ifnet:
      encoder: {levels: [[16], [24], [32]]}
      displace_features: true
      queries: *around
      schedule: {<<: *decayed, steps: 2300, batch_size: 3}
    convonet:
      channels: 16
      plane: 32
      unet: [16, 16, 16]
      point_blocks: 2
      largest_grid: 32
      decoder_blocks: 2
      queries: {near: 512, wide: 448, cube: 64}
      schedule: {<<: [*undecayed, *seconds], steps: 900}
    voxels128/convonet: {schedule: {steps: 660}}
    points300/convonet: {schedule: {<<: *decayed, steps: 2300, batch_size: 2}}
    points3000/convonet: {schedule: {<<: *decayed, batch_size: 2}}
    onet-3d:
      voxel_widths: [4, 16, 32, 32, 64]
      point_width: 32
      point_blocks: 3
      decoder: *narrow_decoder
      queries: {near: 128, wide: 256, cube: 128}
      schedule: {<<: *seconds, steps: 440, batch_size: 8, learning_rate: 0.008, weight_decay: 0}
    points300/onet: {schedule: {steps: 2160, learning_rate: 0.005}}
    points3000/onet: {point_width: 16, point_blocks: 2, schedule: {steps: 1520}}

    # RGB-D scenes. Steps are per scene.
    xnerf:
      <<: *helped
      voxel: 0.008
      widths: [16, 24, 32]
      first_kernel: 3
      keep_opacity: 0.01
      keep_within: 0.008
      fuse_views: true
      batch_statistics: false
      augment: true
      ssim_weight: 0.25
      depth_weight: 0.3
      sampling: &left_out
        {spacing: 3, turn_chance: 1, turn_degrees: [9, 9, 180], leave_out_chance: 1, crop_margin: 0.04}
      schedule: {<<: *short, steps: 240, batch_size: 4, learning_rate: 0.002, tenths_at: [], weight_decay: 0.2}
    dvgo: &smooth_grid
      <<: *helped
      voxel: 0.006
      within: 0.012
      smoothness: 0.01
      ssim_weight: 0.25
      depth_weight: 1
      sampling: {spacing: 3}
      schedule: {steps: 350, batch_size: 20, learning_rate: 0.12}

# The published sizes and resolutions, on short schedules. The steps are estimates, not yet timed.
full:
  cluster: {training_minutes: 120}
  prepare: {views: 48}
  training: {augment: true, validations: 4, validation_views: 304}
  few_shot: {shots: [1, 3]}
  method_settings:
    sketch: {schedule: {<<: &minutes {<<: *short, learning_rate: 0.002}, steps: 1500, batch_size: 32}}
    genre:
      inpainting: {<<: *minutes, steps: 400, batch_size: 16}
      refinement: {<<: *minutes, steps: 600, batch_size: 8}
    marrnet:
      true_sketches: {<<: *minutes, steps: 500, batch_size: 8}
      predicted_sketches: {<<: *minutes, steps: 800, batch_size: 8}
    onet: {schedule: {<<: *minutes, steps: 3500, batch_size: 32}}
    disn:
      distance_limit: 0.25
      schedule: {<<: *minutes, steps: 3000, batch_size: 20, learning_rate: 0.0005, decay_biases: true}
    sdfnet: {distance_limit: 0.25, predicted_sketches: {<<: *minutes, steps: 1200, batch_size: 32}}
    gin:
      queries: {near: 4096, wide: 4096, ball: 1024}
      shape: {<<: *minutes, steps: 300, batch_size: 6}
      joint: {<<: *minutes, steps: 500, batch_size: 6}
      sketch_rate: 0.1
    gin-no-depth: {resnet: *imagenet, without_depth: {<<: *minutes, steps: 1500, batch_size: 6}}
    gin-few-shot: {schedule: {<<: *minutes, steps: 200, batch_size: 6, learning_rate: 0.0005}}
    <<: *sizes_by_task
    onet-3d: {schedule: {<<: *minutes, steps: 3000, batch_size: 32}}
    convonet: {schedule: {<<: *minutes, steps: 2000, batch_size: 16}}
    ifnet: &completing {queries: {near: 4096, wide: 4096, cube: 1024}, schedule: {<<: *minutes, steps: 1000, batch_size: 6}}
    curriculum: *completing
    ifnet-published: {schedule: {steps: 3000}}
    xnerf:
      head_start: true
      fill_holes: true
      fuse_views: true
      augment: true
      keep_opacity: 0.01
      ssim_weight: 0.25
      depth_weight: 0.3
      perceptual_weight: 0.1
      sampling: {<<: *left_out, spacing: 2}
      schedule: {<<: *short, steps: 200, learning_rate: 0.001, tenths_at: [], weight_decay: 0.2}
    dvgo: {<<: *smooth_grid, voxel: 0.004, sampling: {spacing: 2}, schedule: {steps: 350, batch_size: 60, learning_rate: 0.12}}
